// Modules in this process. A run reads its inputs where they are, and writes straight into the
// arrays that it returns.
#include "python/native/calls.h"
#include "python/native/functions.h"

#include <nanobind/stl/tuple.h>
#include <wherry/abi.h>
#include <wherry/runtime.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

namespace wherry::python {
namespace {

const char* kindOf(wherry_status status) {
  switch (status) {
  case WHERRY_ERROR_ARGUMENT:
  case WHERRY_ERROR_SHAPE:
  case WHERRY_ERROR_VALUE: return "InputError";
  case WHERRY_ERROR_FILE:
  case WHERRY_ERROR_FORMAT:
  case WHERRY_ERROR_INCOMPATIBLE: return "ModuleError";
  default: return "DeviceError";
  }
}

wherry_status withoutGil(auto function, auto... arguments) {
  nb::gil_scoped_release released;
  return function(arguments...);
}

class Image {
public:
  Image(const Path& path, std::string name) : path_(path), name_(std::move(name)) {
    wherry_error error;
    wherry_status status = withoutGil(wherry_module_load, path_.c_str(), &module_, &error);
    require(status, error);
  }
  Image(const Image&) = delete;
  Image& operator=(const Image&) = delete;
  ~Image() { wherry_module_release(module_); }

  wherry_module* get() const { return module_; }

  void require(wherry_status status, const wherry_error& error) const {
    if (status == WHERRY_OK)
      return;
    std::string message = error.message;
    if (size_t at = message.find(path_); at != std::string::npos)
      message.replace(at, path_.size(), name_);
    raise(kindOf(status), message, error.hint);
  }

private:
  std::string path_, name_;
  wherry_module* module_ = nullptr;
};

/// A tensor in a GPU's memory. Python has checked the type and shape of what is written to it.
class GpuBuffer {
public:
  GpuBuffer(wherry_buffer* buffer, std::vector<int64_t> dims)
      : buffer_(buffer), dims_(std::move(dims)) {}
  GpuBuffer(const GpuBuffer&) = delete;
  GpuBuffer& operator=(const GpuBuffer&) = delete;
  ~GpuBuffer() {
    if (generation_ == forkGeneration())
      wherry_buffer_release(buffer_);
  }

  DLTensor tensor(DLDataType type) {
    return {.data = buffer_,
            .device = wherry_buffer_device(buffer_),
            .ndim = static_cast<int>(dims_.size()),
            .dtype = type,
            .shape = dims_.data()};
  }

  void write(nb::handle array) {
    Buffer source;
    source.open(array);
    std::ranges::copy(source.bytes(), memory());
    transfer(wherry_buffer_upload);
  }

  void read(nb::handle array) {
    Buffer destination;
    destination.open(array, /*writable=*/true);
    transfer(wherry_buffer_download);
    std::copy_n(memory(), destination.bytes().size(), destination.bytes().begin());
  }

private:
  std::byte* memory() { return static_cast<std::byte*>(wherry_buffer_memory(buffer_)); }

  void transfer(wherry_status (*direction)(wherry_buffer*, wherry_error*)) {
    wherry_error error;
    wherry_status status = withoutGil(direction, buffer_, &error);
    if (status != WHERRY_OK)
      raise(kindOf(status), error.message, error.hint);
  }

  wherry_buffer* buffer_;
  std::vector<int64_t> dims_;
  unsigned generation_ = forkGeneration();
};

/// The types of a method's inputs and outputs, and `conform(index, value)`, which makes any value
/// the array that an input wants.
using Method = std::tuple<nb::tuple, nb::tuple, nb::callable>;

/// An instance, with all its methods.
class Runner {
public:
  /// An observer would make a GPU stop after each layer, so only a module that is `onCpu` gets one.
  Runner(const Image& image, Settings settings, Path library, bool onCpu,
         std::vector<Method> methods, std::vector<std::string> functions, nb::object dispatch)
      : image_(image), settings_(std::move(settings)), library_(std::move(library)), onCpu_(onCpu),
        methods_(std::move(methods)), functions_(std::move(functions), std::move(dispatch)) {
    nb::module_ numpy = nb::module_::import_("numpy");
    ndarray_ = numpy.attr("ndarray");
    empty_ = numpy.attr("empty");
    bool sound = methods_.size() == wherry_module_method_count(image.get());
    for (size_t i = 0; sound && i < methods_.size(); ++i) {
      const wherry_module* method = wherry_module_method(image.get(), i);
      sound = std::get<0>(methods_[i]).size() == wherry_module_input_count(method) &&
              std::get<1>(methods_[i]).size() == wherry_module_output_count(method);
    }
    if (!sound)
      raise("ModuleError", "the module's description is damaged", "compile the model again");
    create();
  }
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner() {
    if (generation_ == forkGeneration())
      wherry_instance_destroy(instance_);
  }

  /// An input that is None is left to the state. `given` has for each output an array of its type
  /// to write into, None for a new one, or False for state that is not to be copied out.
  nb::list run(size_t method, const nb::list& inputs, const nb::list& given) {
    Turn turn(*this);
    module_ = wherry_module_method(image_.get(), method);
    running_ = wherry_instance_method(instance_, method);
    std::tie(inputTypes_, outputTypes_, conform_) = methods_.at(method);

    size_t inputCount = inputTypes_.size(), outputCount = outputTypes_.size();
    std::vector<Buffer> buffers(inputCount + outputCount);
    // The last run's arrays are the caller's now, and may be this run's inputs.
    for (size_t i = 0; i < outputCount; ++i)
      require(wherry_instance_bind_output(running_, i, nullptr, &error_));
    for (size_t i = 0; i < inputCount; ++i)
      setInput(i, inputs[i], buffers[i]);
    require(wherry_instance_prepare(running_, &error_));
    nb::list outputs;
    for (size_t i = 0; i < outputCount; ++i)
      outputs.append(bindOutput(i, given[i], buffers[inputCount + i]));

    restartSignalTimer();
    wherry_status status = withoutGil(wherry_instance_run, running_, &error_);
    functions_.rethrow();
    if (status == WHERRY_ERROR_STOPPED)
      throw nb::python_error();
    require(status);
    for (size_t i = 0; i < outputCount; ++i)
      if (outputs[i].is_none())
        outputs[i] = copyOfOutput(i);
    return outputs;
  }

  void rewind(std::optional<size_t> state, size_t length) {
    Turn turn(*this);
    require(wherry_instance_rewind(instance_, state.value_or(WHERRY_ALL_STATES), length, &error_));
  }

  /// None if the first run has yet to decide its shape.
  std::optional<Array> save(size_t state, nb::handle type) {
    Turn turn(*this);
    std::vector<int64_t> dims = shapeOf(instance_, state);
    if (std::ranges::count(dims, -1))
      return std::nullopt;
    auto array = nb::borrow<Array>(empty_(tupleOf(dims), type));
    Buffer buffer;
    buffer.open(array, /*writable=*/true);
    require(wherry_instance_save_state(instance_, state, buffer.bytes().data(),
                                       buffer.bytes().size(), &error_));
    return array;
  }

  /// None gives it its first value.
  void restore(size_t state, nb::handle array) {
    Turn turn(*this);
    Buffer buffer;
    DLTensor tensor = array.is_none()
                          ? DLTensor{.device = {kDLCPU}}
                          : open(array, wherry_module_state(image_.get(), state)->dtype, buffer);
    require(wherry_instance_restore_state(instance_, state, array.is_none() ? nullptr : &tensor,
                                          &error_));
  }

  std::string target() const { return wherry_instance_target(instance_); }

  GpuBuffer* allocateOnGpu(size_t bytes, std::vector<int64_t> dims) {
    Turn turn(*this);
    wherry_buffer* buffer = nullptr;
    require(wherry_buffer_create(instance_, bytes, &buffer, &error_));
    return new GpuBuffer(buffer, std::move(dims));
  }

private:
  /// Keeps other threads out for as long as it lasts.
  struct Turn {
    explicit Turn(Runner& runner) : busy(runner.busy_) {
      if (runner.generation_ != forkGeneration())
        runner.create();
      if (std::exchange(busy, true))
        raise("UsageError", "this instance is running already",
              "give each thread an instance of its own, or call Module.run");
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { busy = false; }

    bool& busy;
  };

  std::vector<int64_t> shapeOf(const wherry_instance* instance, size_t state) {
    std::vector<int64_t> dims(WHERRY_MAX_RANK);
    require(wherry_instance_state_shape(instance, state, dims.data(), &error_));
    dims.resize(wherry_module_state(image_.get(), state)->ndim);
    return dims;
  }

  /// The instance of the process that this one was forked from has lost its threads, but not that.
  void inheritState(wherry_instance* heir) {
    for (size_t state = 0; state < wherry_module_state_count(image_.get()); ++state) {
      if (!onCpu_)
        raise("DeviceError", "this instance's state is on a device of the parent process",
              "save the state before forking, and restore it in a new instance");
      std::vector<int64_t> dims = shapeOf(instance_, state);
      if (std::ranges::count(dims, -1))
        continue;
      DLDataType type = wherry_module_state(image_.get(), state)->dtype;
      std::vector<std::byte> bytes(
          std::accumulate(dims.begin(), dims.end(), int64_t{type.bits / 8}, std::multiplies()));
      DLTensor tensor = {
          bytes.data(), {kDLCPU, 0}, static_cast<int>(dims.size()), type, dims.data()};
      require(wherry_instance_save_state(instance_, state, bytes.data(), bytes.size(), &error_));
      require(wherry_instance_restore_state(heir, state, &tensor, &error_));
    }
  }

  void require(wherry_status status) const { image_.require(status, error_); }

  void create() {
    const GpuOptions& gpu = settings_.gpu;
    Path dsp = installRoot() / "share/wherry/dsp";
    wherry_instance_options options = {.size = sizeof options,
                                       .threads = uint32_t(settings_.threads),
                                       .gpu = uint32_t(gpu.number),
                                       .gpu_flags = gpu.flags(),
                                       .gpu_batch_length = uint32_t(gpu.batchLength),
                                       .gpu_library = library_.empty() ? nullptr : library_.c_str(),
                                       .dsp_folder = dsp.c_str()};
    functions_.offerTo(options);
    wherry_instance* made = nullptr;
    wherry_status status =
        withoutGil(wherry_instance_create, image_.get(), &options, &made, &error_);
    require(status);
    std::unique_ptr<wherry_instance, void (*)(wherry_instance*)> owned(made,
                                                                       wherry_instance_destroy);
    if (instance_)
      inheritState(made);
    instance_ = owned.release();
    generation_ = forkGeneration();
    busy_ = false;
    for (size_t method = 0; onCpu_ && method < methods_.size(); ++method)
      wherry_instance_set_observer(
          wherry_instance_method(instance_, method),
          [](void*, size_t, const void*, size_t) -> int32_t { return signalled(); }, nullptr);
  }

  static DLTensor tensorOf(const Buffer& buffer, DLDataType type) {
    return {.data = buffer.bytes().data(),
            .device = {kDLCPU, 0},
            .ndim = static_cast<int>(buffer.dims().size()),
            .dtype = type,
            .shape = buffer.dims().data()};
  }

  static DLTensor open(nb::handle value, DLDataType type, Buffer& buffer, bool writable = false) {
    if (nb::isinstance<GpuBuffer>(value))
      return nb::cast<GpuBuffer&>(value).tensor(type);
    buffer.open(value, writable);
    return tensorOf(buffer, type);
  }

  void setInput(size_t index, nb::handle value, Buffer& buffer) {
    if (value.is_none() && wherry_module_is_state(module_, index, nullptr))
      return require(wherry_instance_set_input(running_, index, nullptr, &error_));
    DLDataType type = wherry_module_input(module_, index)->dtype;
    bool ready = value.type().is(ndarray_) && value.attr("dtype").is(inputTypes_[index]) &&
                 buffer.tryOpen(value) &&
                 reinterpret_cast<uintptr_t>(buffer.bytes().data()) % (type.bits / 8) == 0;
    PyErr_Clear();
    DLTensor tensor = ready ? tensorOf(buffer, type) : open(conform_(index, value), type, buffer);
    require(wherry_instance_set_input(running_, index, &tensor, &error_));
  }

  nb::object allocate(size_t index, const DLTensor& like) const {
    return empty_(tupleOf({like.shape, size_t(like.ndim)}), outputTypes_[index]);
  }

  /// None for an output whose shape the run itself decides.
  nb::object bindOutput(size_t index, nb::object array, Buffer& buffer) {
    if (array.is(nb::handle(Py_False)))
      return array;
    if (array.is_none()) {
      DLTensor planned;
      if (wherry_instance_get_output(running_, index, &planned, nullptr) != WHERRY_OK)
        return array;
      array = allocate(index, planned);
    }
    DLTensor tensor =
        open(array, wherry_module_output(module_, index)->dtype, buffer, /*writable=*/true);
    require(wherry_instance_bind_output(running_, index, &tensor, &error_));
    return array;
  }

  nb::object copyOfOutput(size_t index) {
    DLTensor result;
    require(wherry_instance_get_output(running_, index, &result, &error_));
    nb::object array = allocate(index, result);
    Buffer buffer;
    buffer.open(array, /*writable=*/true);
    if (!buffer.bytes().empty())
      std::memcpy(buffer.bytes().data(), result.data, buffer.bytes().size());
    return array;
  }

  const Image& image_;
  Settings settings_;
  Path library_; ///< Of the GPU's driver, or empty.
  bool onCpu_;
  std::vector<Method> methods_;
  Functions functions_;
  nb::object ndarray_, empty_;
  wherry_instance* instance_ = nullptr;
  // Of the method that is running.
  const wherry_module* module_ = nullptr;
  wherry_instance* running_ = nullptr;
  nb::tuple inputTypes_, outputTypes_;
  nb::object conform_;
  unsigned generation_ = 0;
  bool busy_ = false; ///< The GIL guards it.
  wherry_error error_;
};

} // namespace

void bindRuntime(nb::module_& module) {
  nb::class_<Image>(module, "Image").def(nb::init<const Path&, std::string>());
  nb::class_<GpuBuffer>(module, "GpuBuffer")
      .def("write", &GpuBuffer::write)
      .def("read", &GpuBuffer::read);
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<const Image&, Settings, Path, bool, std::vector<Method>,
                    std::vector<std::string>, nb::object>(),
           nb::keep_alive<1, 2>())
      .def("target", &Runner::target)
      .def("allocate", &Runner::allocateOnGpu, nb::rv_policy::take_ownership)
      .def("run", &Runner::run)
      .def("rewind", &Runner::rewind)
      .def("save", &Runner::save)
      .def("restore", &Runner::restore, nb::arg(), nb::arg().none());
}

} // namespace wherry::python
