// The link to a device, and what can be told of a module without loading it. wherry/_device.py
// holds the lock that keeps one thread at a time in a Link.
#include "remote/device.h"

#include "base/error.h"
#include "base/os/interrupt.h"
#include "driver/compiler.h"
#include "python/native/native.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

namespace wherry::python {
namespace {

/// Does `work` without the GIL. An Error becomes the exception named `kind`, unless it only shows
/// that a signal's handler has raised one of its own.
template <typename Work>
auto unlocked(const char* kind, Work work) {
  try {
    auto result = [&] {
      restartSignalTimer();
      nb::gil_scoped_release released;
      InterruptScope scope(signalled);
      return work();
    }();
    if (PyErr_Occurred())
      throw nb::python_error();
    return result;
  } catch (const Error& error) {
    if (PyErr_Occurred())
      throw nb::python_error();
    raise(dynamic_cast<const UsageError*>(&error) ? "UsageError" : kind, error.what(),
          error.hint());
  }
}

std::string textOf(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

/// Python has made sure that this is a dense array of a type that Wherry has.
Tensor tensorOf(nb::handle array) {
  Buffer buffer;
  buffer.open(array);
  return Tensor::fromBytes(
      dtypeNamed(nb::cast<std::string>(array.attr("dtype").attr("name"))).value(),
      {buffer.dims().begin(), buffer.dims().end()}, buffer.bytes());
}

std::vector<Tensor> tensorsOf(const nb::list& arrays) {
  std::vector<Tensor> tensors;
  for (nb::handle array : arrays)
    tensors.push_back(tensorOf(array));
  return tensors;
}

nb::object arrayOf(const Tensor& tensor) {
  nb::object type = nb::module_::import_("wherry._arrays").attr("dtype_named");
  nb::object array = nb::module_::import_("numpy").attr("empty")(
      tupleOf(tensor.dims()), type(decoded(nameOf(tensor.type()))));
  Buffer buffer;
  buffer.open(array, /*writable=*/true);
  std::ranges::copy(tensor.bytes(), buffer.bytes().begin());
  return array;
}

/// Threads, the cores that they may use, the GPU's number, validation, and its batches' length.
using Settings = std::tuple<int, std::vector<int>, int, bool, int>;

RunOptions optionsOf(const Settings& settings) {
  const auto& [threads, cores, gpu, validate, batchLength] = settings;
  return {threads, cores, {gpu, validate, batchLength}};
}

class Link {
public:
  Link(const nb::bytes& on, const nb::bytes& target, const nb::bytes& tokenFile,
       std::optional<double> timeout) {
    std::string address = textOf(on), spelling = textOf(target);
    ConnectOptions options{.countInstructions = true, .tokenFile = textOf(tokenFile)};
    if (timeout)
      options.timeout = std::chrono::milliseconds(static_cast<int64_t>(*timeout * 1000));
    device_ = unlocked("DeviceError", [&] {
      if (!spelling.empty())
        options.target = driver::describeTarget(spelling);
      return std::make_unique<Device>(Device::connect(address, options));
    });
  }
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link() {
    // Ending the link here would end it for the process that we were forked from.
    if (generation_ != forkGeneration())
      std::ignore = device_.release();
  }

  nb::dict info() const {
    const DeviceInfo& info = device_->info();
    nb::dict facts;
    facts["name"] = decoded(info.name);
    facts["target"] = decoded(info.target);
    facts["firmware"] = info.form == Form::Firmware;
    facts["emulated"] = info.emulated;
    facts["features"] = decoded(info.features);
    facts["cores"] = info.cores;
    facts["memory_bytes"] = info.memoryBytes;
    return facts;
  }

  /// The devices of that API, and what became of each library that was tried.
  std::tuple<nb::list, nb::list> findGpus(const std::string& api) {
    GpuSearch search = ask([&] { return device_->findGpus(api); });
    nb::list gpus, report;
    for (const DeviceGpu& gpu : search.gpus) {
      nb::dict facts;
      facts["number"] = gpus.size() + 1;
      facts["name"] = decoded(gpu.name);
      facts["target"] = decoded(gpu.target);
      facts["preferred"] = gpu.preferred;
      gpus.append(facts);
    }
    for (const std::string& line : search.report)
      report.append(decoded(line));
    return {gpus, report};
  }

  uint32_t load(const nb::bytes& path, const nb::bytes& name) {
    return ask([&, file = textOf(path), known = textOf(name)] {
      return device_->load(file, known).handle;
    });
  }
  void unload(uint32_t module) {
    tell([&] { device_->unload({module}); });
  }

  DeviceTensor allocate(const std::string& type, const Dims& dims) {
    return ask([&] { return device_->allocate(dtypeNamed(type).value(), dims); });
  }
  void write(const DeviceTensor& tensor, nb::handle array) {
    tell([&, value = tensorOf(array)] { device_->write(tensor, value); });
  }
  nb::object read(const DeviceTensor& tensor) {
    return arrayOf(ask([&] { return device_->read(tensor); }));
  }
  void free(const DeviceTensor& tensor) {
    tell([&] { device_->free(tensor); });
  }

  nb::list run(uint32_t module, const nb::list& arrays, const Settings& settings) {
    std::vector<Tensor> inputs = tensorsOf(arrays);
    nb::list outputs;
    for (const Tensor& output :
         ask([&] { return device_->run({module}, inputs, optionsOf(settings)); }))
      outputs.append(arrayOf(output));
    return outputs;
  }
  void runResident(uint32_t module, const std::vector<DeviceTensor>& inputs,
                   const std::vector<DeviceTensor>& outputs, const Settings& settings) {
    tell([&] { device_->run({module}, inputs, outputs, optionsOf(settings)); });
  }

  /// The threads used, the seconds of each call, and the instructions of one under an emulator.
  std::tuple<int, std::vector<double>, std::optional<int64_t>>
  time(uint32_t module, const std::vector<DeviceTensor>& inputs, const Settings& settings,
       double seconds) {
    TimingOptions options{.run = optionsOf(settings),
                          .budget =
                              std::chrono::milliseconds(static_cast<int64_t>(seconds * 1000))};
    if (device_->info().emulated)
      options.warmUps = options.leastRuns = options.mostRuns = 1;
    Timing timing = ask([&] { return device_->time({module}, inputs, options); });
    return {timing.threads, timing.seconds, timing.instructions};
  }

private:
  template <typename Work>
  std::invoke_result_t<Work> ask(Work work) {
    if (generation_ != forkGeneration())
      raise("DeviceError", "this connection belongs to the process that this one was forked from",
            "connect again");
    return unlocked("DeviceError", std::move(work));
  }
  template <typename Work>
  void tell(Work work) {
    ask([&] { return work(), true; });
  }

  std::unique_ptr<Device> device_;
  unsigned generation_ = forkGeneration();
};

/// Nothing for an output whose shape depends on the inputs' values.
std::vector<std::optional<Dims>> outputShapes(const ModuleInfo& info,
                                              const std::vector<Dims>& inputs) {
  return unlocked("InputError", [&] {
    Bindings bindings = bindSymbols(info.inputs, inputs);
    std::vector<std::optional<Dims>> shapes;
    shapes.reserve(info.outputs.size());
    for (const TensorInfo& output : info.outputs)
      shapes.push_back(isLate(output.shape) ? std::nullopt
                                            : std::optional(evaluate(output.shape, bindings)));
    return shapes;
  });
}

} // namespace

void bindDevice(nb::module_& module) {
  using nb::arg;
  nb::class_<ModuleInfo>(module, "Description")
      .def("json", [](const ModuleInfo& info) { return toJson(info); })
      .def("output_shapes", outputShapes);
  module.def("describe_module", [](const nb::bytes& path) {
    return unlocked("ModuleError", [file = textOf(path)] { return describeModule(file); });
  });
  module.def("describe_target", [](const nb::bytes& target) {
    return unlocked("CompileError",
                    [text = textOf(target)] { return toJson(driver::describeTarget(text)); });
  });
  module.def("is_emulator", [](const nb::bytes& on) { return isEmulator(textOf(on)); });

  nb::class_<DeviceTensor>(module, "Allocation").def_ro("handle", &DeviceTensor::handle);
  nb::class_<Link>(module, "Link")
      .def(nb::init<const nb::bytes&, const nb::bytes&, const nb::bytes&, std::optional<double>>(),
           arg("on"), arg("target"), arg("token_file"), arg("timeout").none())
      .def("info", &Link::info)
      .def("find_gpus", &Link::findGpus)
      .def("load", &Link::load)
      .def("unload", &Link::unload)
      .def("allocate", &Link::allocate)
      .def("write", &Link::write)
      .def("read", &Link::read)
      .def("free", &Link::free)
      .def("run", &Link::run)
      .def("run_resident", &Link::runResident)
      .def("time", &Link::time);
}

} // namespace wherry::python
