// Modules in this process. A run reads its inputs where they are, and writes straight into the
// arrays that it returns.
#include "python/native/native.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <wherry/runtime.h>

#include <algorithm>
#include <cstring>
#include <memory>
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

class Image {
public:
  Image(const nb::bytes& path, const nb::bytes& name) : path_(path.c_str()), name_(name.c_str()) {
    wherry_error error;
    wherry_status status = [&] {
      nb::gil_scoped_release released;
      return wherry_module_load(path_.c_str(), &module_, &error);
    }();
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
    wherry_status status = [&] {
      nb::gil_scoped_release released;
      return direction(buffer_, &error);
    }();
    if (status != WHERRY_OK)
      raise(kindOf(status), error.message, error.hint);
  }

  wherry_buffer* buffer_;
  std::vector<int64_t> dims_;
  unsigned generation_ = forkGeneration();
};

/// Threads, the GPU's number, validation, its batches' length, and its driver's library.
using Settings = std::tuple<uint32_t, uint32_t, bool, uint32_t, std::string>;

class Runner {
public:
  /// `conform(index, value)` makes any value the array that an input wants. An observer would make
  /// a GPU stop after each layer, so only a module that is `interruptible` gets one.
  Runner(const Image& image, Settings settings, bool interruptible, nb::tuple inputTypes,
         nb::tuple outputTypes, nb::callable conform)
      : image_(image), settings_(std::move(settings)), interruptible_(interruptible),
        inputTypes_(std::move(inputTypes)), outputTypes_(std::move(outputTypes)),
        conform_(std::move(conform)) {
    nb::module_ numpy = nb::module_::import_("numpy");
    ndarray_ = numpy.attr("ndarray");
    empty_ = numpy.attr("empty");
    if (inputTypes_.size() != wherry_module_input_count(image.get()) ||
        outputTypes_.size() != wherry_module_output_count(image.get()))
      raise("ModuleError", "the module's description is damaged", "compile the model again");
    create();
  }
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner() {
    if (generation_ == forkGeneration())
      wherry_instance_destroy(instance_);
  }

  /// `given` is None, or has for each output None or an array of its type to write into.
  nb::list run(const nb::list& inputs, nb::handle given) {
    requireIdle();
    busy_ = true;
    std::unique_ptr<bool, void (*)(bool*)> idleAtTheEnd(&busy_, [](bool* busy) { *busy = false; });

    size_t inputCount = inputTypes_.size(), outputCount = outputTypes_.size();
    std::vector<Buffer> buffers(inputCount + outputCount);
    // The last run's arrays are the caller's now, and may be this run's inputs.
    for (size_t i = 0; i < outputCount; ++i)
      require(wherry_instance_bind_output(instance_, i, nullptr, &error_));
    for (size_t i = 0; i < inputCount; ++i)
      setInput(i, inputs[i], buffers[i]);
    require(wherry_instance_prepare(instance_, &error_));
    nb::list outputs;
    for (size_t i = 0; i < outputCount; ++i)
      outputs.append(bindOutput(i, given.is_none() ? nb::none() : nb::object(given[i]),
                                buffers[inputCount + i]));

    restartSignalTimer();
    wherry_status status = [&] {
      nb::gil_scoped_release released;
      return wherry_instance_run(instance_, &error_);
    }();
    if (status == WHERRY_ERROR_STOPPED)
      throw nb::python_error();
    require(status);
    for (size_t i = 0; i < outputCount; ++i)
      if (outputs[i].is_none())
        outputs[i] = copyOfOutput(i);
    return outputs;
  }

  std::string target() const { return wherry_instance_target(instance_); }

  GpuBuffer* allocateOnGpu(size_t bytes, std::vector<int64_t> dims) {
    requireIdle();
    wherry_buffer* buffer = nullptr;
    require(wherry_buffer_create(instance_, bytes, &buffer, &error_));
    return new GpuBuffer(buffer, std::move(dims));
  }

private:
  void requireIdle() {
    if (generation_ != forkGeneration())
      create();
    if (busy_)
      raise("UsageError", "this instance is running already",
            "give each thread an instance of its own, or call Module.run");
  }

  void require(wherry_status status) const { image_.require(status, error_); }

  void create() {
    const auto& [threads, gpu, validate, batchLength, library] = settings_;
    wherry_instance_options options = {.size = sizeof options,
                                       .threads = threads,
                                       .gpu = gpu,
                                       .gpu_flags = validate ? WHERRY_GPU_VALIDATE : 0U,
                                       .gpu_batch_length = batchLength,
                                       .gpu_library = library.empty() ? nullptr : library.c_str()};
    wherry_instance* made = nullptr;
    wherry_status status = [&] {
      nb::gil_scoped_release released;
      return wherry_instance_create(image_.get(), &options, &made, &error_);
    }();
    require(status);
    instance_ = made;
    generation_ = forkGeneration();
    busy_ = false;
    if (interruptible_)
      wherry_instance_set_observer(
          instance_, [](void*, size_t, const void*, size_t) -> int32_t { return signalled(); },
          nullptr);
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
    DLDataType type = wherry_module_input(image_.get(), index)->dtype;
    bool ready = value.type().is(ndarray_) && value.attr("dtype").is(inputTypes_[index]) &&
                 buffer.tryOpen(value) &&
                 reinterpret_cast<uintptr_t>(buffer.bytes().data()) % (type.bits / 8) == 0;
    PyErr_Clear();
    DLTensor tensor = ready ? tensorOf(buffer, type) : open(conform_(index, value), type, buffer);
    require(wherry_instance_set_input(instance_, index, &tensor, &error_));
  }

  nb::object allocate(size_t index, const DLTensor& like) const {
    return empty_(tupleOf({like.shape, size_t(like.ndim)}), outputTypes_[index]);
  }

  /// None for an output whose shape the run itself decides.
  nb::object bindOutput(size_t index, nb::object array, Buffer& buffer) {
    if (array.is_none()) {
      DLTensor planned;
      if (wherry_instance_get_output(instance_, index, &planned, nullptr) != WHERRY_OK)
        return array;
      array = allocate(index, planned);
    }
    DLTensor tensor =
        open(array, wherry_module_output(image_.get(), index)->dtype, buffer, /*writable=*/true);
    require(wherry_instance_bind_output(instance_, index, &tensor, &error_));
    return array;
  }

  nb::object copyOfOutput(size_t index) {
    DLTensor result;
    require(wherry_instance_get_output(instance_, index, &result, &error_));
    nb::object array = allocate(index, result);
    Buffer buffer;
    buffer.open(array, /*writable=*/true);
    if (!buffer.bytes().empty())
      std::memcpy(buffer.bytes().data(), result.data, buffer.bytes().size());
    return array;
  }

  const Image& image_;
  Settings settings_;
  bool interruptible_;
  nb::tuple inputTypes_, outputTypes_;
  nb::object conform_, ndarray_, empty_;
  wherry_instance* instance_ = nullptr;
  unsigned generation_ = 0;
  bool busy_ = false; ///< The GIL guards it.
  wherry_error error_;
};

} // namespace

void bindRuntime(nb::module_& module) {
  module.attr("MAX_THREADS") = WHERRY_MAX_THREADS;
  module.attr("MAX_BATCH_LENGTH") = WHERRY_MAX_BATCH_LENGTH;
  nb::class_<Image>(module, "Image").def(nb::init<const nb::bytes&, const nb::bytes&>());
  nb::class_<GpuBuffer>(module, "GpuBuffer")
      .def("write", &GpuBuffer::write)
      .def("read", &GpuBuffer::read);
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<const Image&, Settings, bool, nb::tuple, nb::tuple, nb::callable>(),
           nb::keep_alive<1, 2>())
      .def("target", &Runner::target)
      .def("allocate", &Runner::allocateOnGpu, nb::rv_policy::take_ownership)
      .def("run", &Runner::run, nb::arg("inputs"), nb::arg("given").none());
}

} // namespace wherry::python
