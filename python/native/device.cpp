// The link to a device, and what can be told of a module without loading it. wherry/_device.py
// holds the lock that keeps one thread at a time in a Link.
#include "python/native/calls.h"
#include "session/bench.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

namespace wherry::python {
namespace {

std::string textOf(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

/// Python has made sure that this is a dense array of a type that Wherry has.
Tensor tensorOf(nb::handle array) {
  Buffer buffer;
  buffer.open(array);
  return Tensor::fromBytes(
      dtypeNamed(nb::cast<std::string>(array.attr("dtype").attr("name"))).value(),
      {buffer.dims().begin(), buffer.dims().end()}, buffer.bytes());
}

std::optional<Tensor> optionalTensorOf(nb::handle array) {
  return array.is_none() ? std::nullopt : std::optional(tensorOf(array));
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

/// How a loaded module runs.
struct Settings {
  explicit Settings(const nb::dict& keywords) {
    Options options = session::optionsOf(run);
    options.add("--cores", run.cores, session::parseCores(), "");
    options.given = &given;
    readKeywords(options, keywords);
  }

  RunOptions run;
  Given given;
};

/// A module's handle, and the number of one of its methods.
using Method = std::pair<uint32_t, uint32_t>;
/// Nothing stands for state.
using Resident = std::vector<std::optional<DeviceTensor>>;

DeviceModule moduleOf(const Method& method) {
  return {.handle = method.first, .method = method.second};
}

const ModuleInfo& numbered(const ModuleInfo& info, size_t method) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the result is part of it either way.
  return info.methods.empty() ? info : info.methods.at(method);
}

class Link {
public:
  Link(const nb::dict& keywords, const nb::bytes& target) {
    session::DeviceRequest request;
    readKeywords(optionsOf(request), keywords);
    device_ = unlocked("DeviceError", [&, spelling = textOf(target)] {
      ConnectOptions options{.countInstructions = true};
      if (!spelling.empty())
        options.target = driver::describeTarget(session::provisionalTarget(spelling));
      return std::make_unique<Device>(session::connect(request, options));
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

  nb::list findGpus(const std::string& api) {
    GpuSearch search = ask([&] {
      if (api.empty() || api != session::gpuApiOf(api))
        throw UsageError(format("there is no GPU API named {}", quote(api)),
                         "use 'vulkan' or 'opencl'");
      return device_->findGpus(api);
    });
    nb::list gpus;
    for (const DeviceGpu& gpu : search.gpus) {
      nb::dict facts;
      facts["number"] = gpus.size() + 1;
      facts["name"] = decoded(gpu.name);
      facts["target"] = decoded(gpu.target);
      facts["preferred"] = gpu.preferred;
      gpus.append(facts);
    }
    return gpus;
  }

  nb::str targetFor(const nb::bytes& wanted, const Settings& settings) {
    return decoded(ask([&, text = textOf(wanted)] {
      return session::targetOn(*device_, text, settings.run.gpu.number);
    }));
  }

  uint32_t load(const nb::bytes& path, const nb::bytes& name, const ModuleInfo& info,
                const Settings& settings) {
    return ask([&, file = textOf(path), known = textOf(name)] {
      session::requireGpuFor(settings.given, session::targetsOf(info));
      Step step("loading the module");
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

  /// An input that is None is left to the state. Only the outputs that are `wanted` come back.
  nb::list run(const Method& method, const nb::list& arrays, const std::vector<bool>& wanted,
               const Settings& settings) {
    std::vector<std::optional<Tensor>> inputs;
    for (nb::handle array : arrays)
      inputs.push_back(optionalTensorOf(array));
    nb::list outputs;
    for (const Tensor& output : ask([&] {
           Step step("running");
           return device_->step(moduleOf(method), inputs, wanted, settings.run);
         }))
      outputs.append(arrayOf(output));
    return outputs;
  }
  void runResident(const Method& method, const Resident& inputs, const Resident& outputs,
                   const Settings& settings) {
    auto orState = [](const Resident& tensors) {
      std::vector<DeviceTensor> all;
      for (const std::optional<DeviceTensor>& tensor : tensors)
        all.push_back(tensor.value_or(DeviceTensor::inState()));
      return all;
    };
    tell([&] {
      Step step("running");
      device_->run(moduleOf(method), orState(inputs), orState(outputs), settings.run);
    });
  }

  Dims stateShape(uint32_t module, uint32_t state, const Settings& settings) {
    return ask([&] { return device_->stateShape({module}, state, settings.run); });
  }
  nb::object saveState(uint32_t module, uint32_t state, const Settings& settings) {
    return arrayOf(ask([&] { return device_->saveState({module}, state, settings.run); }));
  }
  void restoreState(uint32_t module, uint32_t state, nb::handle array, const Settings& settings) {
    tell([&, value = optionalTensorOf(array)] {
      device_->restoreState({module}, state, value, settings.run);
    });
  }
  void rewind(uint32_t module, std::optional<uint32_t> state, uint32_t length,
              const Settings& settings) {
    tell([&] { device_->rewind({module}, state, length, settings.run); });
  }

  nb::object time(const Method& method, const ModuleInfo& info,
                  const std::vector<DeviceTensor>& inputs, const Settings& settings,
                  double seconds) {
    std::vector<Dims> dims(inputs.size());
    std::ranges::transform(inputs, dims.begin(), &DeviceTensor::dims);
    return objectOf(ask([&] {
      Step step("timing");
      const DeviceInfo& device = device_->info();
      Timing timing = device_->time(moduleOf(method), inputs,
                                    session::timingOptions(device, settings.run, seconds));
      return toJson(session::summarize(numbered(info, method.second), device, dims, timing,
                                       /*profile=*/false));
    }));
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

/// The shapes of a method's inputs and then its outputs. An input that has none is state before its
/// first run, and an output has none if its shape depends on the inputs' values.
std::vector<std::optional<Dims>> shapesOf(const ModuleInfo& module, size_t method,
                                          std::vector<std::optional<Dims>> shapes) {
  return unlocked("InputError", [&] {
    const ModuleInfo& info = numbered(module, method);
    auto bindings = [&] {
      std::vector<Dims> known(shapes.size());
      std::ranges::transform(shapes, known.begin(),
                             [](auto& dims) { return dims.value_or(Dims()); });
      return bindSymbols(info.inputs, known);
    };
    Bindings ofOthers = bindings();
    for (size_t at = 0; at < shapes.size(); ++at)
      if (!shapes[at])
        shapes[at] = evaluate(info.inputs.at(at).state.value().firstShape, ofOthers);
    Bindings all = bindings();
    for (const TensorInfo& output : info.outputs)
      shapes.push_back(isLate(output.shape) ? std::nullopt
                                            : std::optional(evaluate(output.shape, all)));
    return shapes;
  });
}

} // namespace

void bindDevice(nb::module_& module) {
  nb::class_<ModuleInfo>(module, "Description")
      .def("json", [](const ModuleInfo& info) { return toJson(info); })
      .def("shapes", shapesOf);
  module.def("describe_module", [](const nb::bytes& path) {
    return unlocked("ModuleError", [file = textOf(path)] { return describeModule(file); });
  });
  module.def("is_emulator", [](const nb::bytes& on) { return isEmulator(textOf(on)); });

  nb::class_<DeviceTensor>(module, "Allocation").def_ro("handle", &DeviceTensor::handle);
  nb::class_<Settings>(module, "Settings").def(nb::init<const nb::dict&>());
  nb::class_<Link>(module, "Link")
      .def(nb::init<const nb::dict&, const nb::bytes&>())
      .def("target_for", &Link::targetFor)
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
      .def("state_shape", &Link::stateShape)
      .def("save_state", &Link::saveState)
      .def("restore_state", &Link::restoreState, nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("rewind", &Link::rewind, nb::arg(), nb::arg().none(), nb::arg(), nb::arg())
      .def("time", &Link::time);
}

} // namespace wherry::python
