#include "remote/server/hosted.h"

#include "remote/server/core.h"
#include "remote/server/gpus.h"
#include "remote/server/guarded_memory.h"
#include "remote/server/module_store.h"
#include "remote/server/pool.h"
#include "remote/server/sha256.h"
#include "runtime/cores.h"
#include "runtime/platform/platform.h"
#include "runtime/text.h"

#include <wherry/abi.h>
#include <wherry/runtime.h>

namespace wherry::server {
namespace {

/// The standard streams, buffered so that a small message costs one system call.
class StandardChannel final : public Channel {
public:
  bool await() override { return next_ < filled_ || refill(); }
  bool open() const override { return open_; }

  bool read(void* data, size_t bytes) override {
    for (auto* to = static_cast<uint8_t*>(data); bytes > 0;) {
      size_t step = filled_ - next_ < bytes ? filled_ - next_ : bytes;
      if (step > 0) {
        __builtin_memcpy(to, incoming_ + next_, step);
        next_ += step;
      } else if (!platform::waitReadable(platform::kStandardInput, remote::kStallSeconds * 1000)) {
        open_ = false;
      } else if (bytes < sizeof incoming_) {
        refill();
      } else {
        step = readSome(to, bytes);
      }
      if (!open_)
        return false;
      to += step;
      bytes -= step;
    }
    return true;
  }

  void write(const void* data, size_t bytes) override {
    if (bytes > sizeof outgoing_ - pending_)
      flush();
    if (bytes > sizeof outgoing_)
      return writeAll(static_cast<const uint8_t*>(data), bytes);
    __builtin_memcpy(outgoing_ + pending_, data, bytes);
    pending_ += bytes;
  }

  void flush() override {
    writeAll(outgoing_, pending_);
    pending_ = 0;
  }

private:
  size_t readSome(void* data, size_t bytes) {
    long got = platform::read(platform::kStandardInput, data, bytes);
    open_ = open_ && got > 0;
    return open_ ? got : 0;
  }

  bool refill() {
    next_ = 0;
    filled_ = readSome(incoming_, sizeof incoming_);
    return open_;
  }

  void writeAll(const uint8_t* data, size_t bytes) {
    for (size_t done = 0; done < bytes && open_;) {
      long written = platform::write(platform::kStandardOutput, data + done, bytes - done);
      open_ = written > 0;
      done += written;
    }
  }

  uint8_t incoming_[1 << 14], outgoing_[1 << 14];
  size_t next_ = 0, filled_ = 0, pending_ = 0;
  bool open_ = true;
};

constexpr struct {
  uint8_t type, code, bits;
} kDlpackTypes[] = {
    {WHERRY_F32, kDLFloat, 32},       {WHERRY_F16, kDLFloat, 16}, {WHERRY_F64, kDLFloat, 64},
    {WHERRY_BF16, kDLBfloat, 16},     {WHERRY_I8, kDLInt, 8},     {WHERRY_I16, kDLInt, 16},
    {WHERRY_I32, kDLInt, 32},         {WHERRY_I64, kDLInt, 64},   {WHERRY_U8, kDLUInt, 8},
    {WHERRY_U16, kDLUInt, 16},        {WHERRY_U32, kDLUInt, 32},  {WHERRY_U64, kDLUInt, 64},
    {WHERRY_BOOL, WHERRY_DL_BOOL, 8},
};

DLTensor toDlpack(const View& view) {
  DLTensor tensor = {view.data, {kDLCPU, 0}, static_cast<int>(view.rank), {}, view.dims, nullptr,
                     0};
  for (auto entry : kDlpackTypes)
    if (entry.type == view.type)
      tensor.dtype = {entry.code, entry.bits, 1};
  return tensor;
}

View fromDlpack(const DLTensor& tensor) {
  View view = {0, static_cast<uint32_t>(tensor.ndim), tensor.shape, tensor.data, 0, 0};
  for (auto entry : kDlpackTypes)
    if (entry.code == tensor.dtype.code && entry.bits == tensor.dtype.bits)
      view.type = entry.type;
  measure(view);
  return view;
}

Cause causeOf(wherry_status status) {
  switch (status) {
  case WHERRY_ERROR_FILE:
  case WHERRY_ERROR_FORMAT: return Cause::Module;
  case WHERRY_ERROR_INCOMPATIBLE: return Cause::Incompatible;
  case WHERRY_ERROR_ARGUMENT:
  case WHERRY_ERROR_SHAPE:
  case WHERRY_ERROR_VALUE: return Cause::Input;
  default: return Cause::Device;
  }
}

/// A machine that loads modules through the runtime.
class HostedMachine final : public Machine {
public:
  explicit HostedMachine(const HostedOptions& options)
      : options_(options), store_(options.store), pool_(small_, sizeof small_) {}

  /// Set while a module's code may be running, for the watchdog.
  uint32_t running = 0;

  Description describe() override {
    const wherry_device_info& self = *wherry_this_device();
    uint32_t capabilities = remote::kLoadsModules;
    if (options_.local)
      capabilities |= remote::kLoadsPaths;
    return {capabilities,  self.target, self.arch,        self.abi,
            self.features, self.cores,  self.memory_bytes};
  }

  uint64_t nanoseconds() override { return platform::nanoseconds(); }

  /// Where standard error is a pipe, the client reads it for itself. wherry-server makes it a file.
  const char* log() override {
    constexpr size_t kStep = sizeof log_ / 2;
    size_t start = 0;
    while (platform::readAt(platform::kStandardError, log_, 1, start + 2 * kStep - 1) == 1)
      start += kStep;
    long got = platform::readAt(platform::kStandardError, log_, sizeof log_ - 1, start);
    log_[got < 0 ? 0 : got] = 0;
    return log_;
  }

  /// Mapping pages would cost a tiny model's call more than its round trip does.
  void* allocate(size_t bytes) override {
    if (bytes > wherry_this_device()->memory_bytes)
      return nullptr;
    if (options_.strict)
      return allocateGuarded(bytes);
    if (void* memory = bytes <= sizeof small_ / 8 ? pool_.allocate(bytes) : nullptr)
      return memory;
    return platform::allocatePages(bytes ? bytes : 1);
  }

  void release(void* memory, size_t bytes) override {
    if (options_.strict)
      return releaseGuarded(memory, bytes);
    pool_.holds(memory) ? pool_.release(memory) : platform::freePages(memory, bytes ? bytes : 1);
  }

  Failure find(const uint8_t* hash, void*& model) override {
    if (!options_.store || !store_.holds(hash))
      return {};
    wherry_module* module = nullptr;
    wherry_status status = wherry_module_load(store_.pathOf(hash).text(), &module, &error_);
    bool absent = status == WHERRY_ERROR_FILE || status == WHERRY_ERROR_FORMAT;
    return absent ? Failure{} : adopt(status, module, model);
  }

  Failure load(const uint8_t* hash, Reader& message, void*& model) override {
    if (!options_.store)
      return loadInMemory(hash, message, model);
    if (Failure failure = store_.receive(hash, message))
      return failure;
    FixedText path = store_.pathOf(hash);
    Failure failure = loadFile(path.text(), model);
    if (failure)
      platform::removeFile(path.text());
    return failure;
  }

  Failure loadPath(Reader& message, void*& model) override {
    if (!options_.local)
      return {"this device takes modules by content, and not by path"};
    char path[4096] = {};
    uint32_t length = message.u32();
    if (length >= sizeof path || !message.bytes(path, length) || !message.finish())
      return {"the module's path is too long"};
    return loadFile(path, model);
  }

  void unload(void* opaque) override {
    auto* model = static_cast<Model*>(opaque);
    wherry_instance_destroy(model->instance);
    wherry_module_release(model->module);
    release(model, sizeof *model);
  }

  Failure choose(Call& call, const char*& target, const char*& why) override {
    Model& model = *static_cast<Model*>(call.model);
    warnings_ = runtime::Text(warningText_);
    if (Failure failure = instantiate(model, call))
      return failure;
    target = wherry_instance_target(model.instance);
    why = warningText_;
    return {};
  }

  Failure prepare(Call& call) override {
    __atomic_store_n(&running, 1, __ATOMIC_SEQ_CST);
    Model& model = *static_cast<Model*>(call.model);
    const wherry_module* method = wherry_module_method(model.module, call.method);
    if (!method)
      return kNoMethod;
    size_t outputCount = wherry_module_output_count(method);
    if (call.inputCount != wherry_module_input_count(method) ||
        (call.outputs && call.outputCount != outputCount))
      return {"the call has the wrong number of tensors for the model", nullptr, Cause::Input};
    call.outputCount = outputCount;
    if (Failure failure = instantiate(model, call))
      return failure;
    wherry_instance* instance = methodOf(call);

    wherry_status status = WHERRY_OK;
    for (uint32_t i = 0; i < call.inputCount && status == WHERRY_OK; ++i) {
      DLTensor input = toDlpack(call.inputs[i]);
      status =
          wherry_instance_set_input(instance, i, call.inputs[i].data ? &input : nullptr, &error_);
    }
    for (uint32_t i = 0; i < outputCount && status == WHERRY_OK; ++i) {
      DLTensor output = toDlpack(call.outputs ? call.outputs[i] : View{});
      status = wherry_instance_bind_output(instance, i, output.data ? &output : nullptr, &error_);
    }
    if (status != WHERRY_OK)
      return outcome(status);
    status = wherry_instance_prepare(instance, &error_);
    model.lost = status == WHERRY_ERROR_DEVICE_LOST;
    // Preparing may have chosen another variant.
    call.layerCount = wherry_instance_layer_count(instance);
    if (options_.strict && status == WHERRY_OK && !call.outputs &&
        !wherry_module_state_count(method))
      guarded_.bind(instance, outputCount,
                    [](const DLTensor& output) { return fromDlpack(output).bytes; });
    return outcome(status);
  }

  Failure run(const Call& call, size_t*) override {
    wherry_instance* instance = methodOf(call);
    bool timesItself = wherry_instance_time_layers(instance, call.layerTimes, nullptr) == WHERRY_OK;
    wherry_instance_set_observer(
        instance, timesItself && call.layerTimes ? nullptr : call.afterLayer, call.context);
    wherry_status status = wherry_instance_run(instance, &error_);
    static_cast<Model*>(call.model)->lost = status == WHERRY_ERROR_DEVICE_LOST;
    return outcome(status);
  }

  View output(const Call& call, uint32_t index) override {
    DLTensor tensor = toDlpack({});
    wherry_instance_get_output(methodOf(call), index, &tensor, nullptr);
    return fromDlpack(tensor);
  }

  Failure stateShape(Call& call, uint32_t state, View& view) override {
    Model& model = *static_cast<Model*>(call.model);
    Failure failure = instantiate(model, call);
    return failure ? failure : shapeOf(model, model.instance, state, view);
  }

  Failure saveState(Call& call, uint32_t state, const View& view) override {
    wherry_instance* instance = static_cast<Model*>(call.model)->instance;
    return outcome(wherry_instance_save_state(instance, state, view.data, view.bytes, &error_));
  }

  Failure restoreState(Call& call, uint32_t state, const View* view) override {
    Model& model = *static_cast<Model*>(call.model);
    if (Failure failure = instantiate(model, call))
      return failure;
    DLTensor tensor = toDlpack(view ? *view : View{});
    return outcome(
        wherry_instance_restore_state(model.instance, state, view ? &tensor : nullptr, &error_));
  }

  Failure rewind(Call& call, uint32_t state, uint32_t length) override {
    Model& model = *static_cast<Model*>(call.model);
    if (Failure failure = instantiate(model, call))
      return failure;
    return outcome(wherry_instance_rewind(
        model.instance, state == remote::kAllStates ? WHERRY_ALL_STATES : state, length, &error_));
  }

  Failure answer(Reader& in, Channel& channel) override {
    return in.kind() == Kind::FindGpus    ? findGpus(in, channel)
           : in.kind() == Kind::Configure ? configure(in, channel, gpu_)
                                          : kUnknownRequest;
  }

  /// The end of the reply has not been sent yet.
  void conclude() override {
    __atomic_store_n(&running, 0, __ATOMIC_SEQ_CST);
    if (guarded_.release())
      return;
    const char* complaint = "the module wrote past the end of its arena\n";
    platform::writeWhole(platform::kStandardError, complaint, textLength(complaint));
    platform::exitProcess(1);
  }

private:
  struct Model {
    wherry_module* module;
    /// Kept from call to call while these stay the same.
    wherry_instance* instance;
    uint32_t threads;
    uint64_t cores;
    GpuChoices gpu;
    bool lost;
  };

  static wherry_instance* methodOf(const Call& call) {
    return wherry_instance_method(static_cast<Model*>(call.model)->instance, call.method);
  }

  Failure shapeOf(const Model& model, const wherry_instance* instance, uint32_t state, View& view) {
    if (Failure failure = outcome(wherry_instance_state_shape(instance, state, view.dims, &error_)))
      return failure;
    const wherry_tensor_info& info = *wherry_module_state(model.module, state);
    view = fromDlpack({nullptr, {kDLCPU, 0}, info.ndim, info.dtype, view.dims});
    view.bytes = 0;
    return {};
  }

  /// To the model's new instance.
  Failure carryStateOver(const Model& model, wherry_instance* from) {
    for (uint32_t state = 0; from && state < wherry_module_state_count(model.module); ++state) {
      int64_t dims[WHERRY_MAX_RANK];
      View view = {.dims = dims};
      if (shapeOf(model, from, state, view) || !measure(view))
        continue;
      view.data = allocate(view.bytes);
      if (!view.data)
        return kOutOfMemory;
      DLTensor tensor = toDlpack(view);
      bool carried = !wherry_instance_save_state(from, state, view.data, view.bytes, nullptr) &&
                     !wherry_instance_restore_state(model.instance, state, &tensor, nullptr);
      release(view.data, view.bytes);
      if (!carried)
        return {"the module's state was lost with its GPU",
                "it starts afresh; restore any that you saved"};
    }
    return {};
  }

  Failure outcome(wherry_status status) const {
    return status == WHERRY_OK ? Failure{} : Failure{error_.message, error_.hint, causeOf(status)};
  }

  Failure adopt(wherry_status status, wherry_module* module, void*& model) {
    if (status != WHERRY_OK)
      return outcome(status);
    model = allocate(sizeof(Model));
    if (!model) {
      wherry_module_release(module);
      return kOutOfMemory;
    }
    *static_cast<Model*>(model) = {module};
    return {};
  }

  Failure loadFile(const char* path, void*& model) {
    wherry_module* module = nullptr;
    wherry_status status = wherry_module_load(path, &module, &error_);
    return adopt(status, module, model);
  }

  Failure loadInMemory(const uint8_t* hash, Reader& message, void*& model) {
    size_t size = message.remaining();
    void* bytes = size == message.remaining() ? allocate(size) : nullptr;
    if (!bytes)
      return kOutOfMemory;
    Failure failure = kWrongHash;
    if (message.bytes(bytes, size) && message.finish() && Sha256().add(bytes, size).matches(hash)) {
      FixedText name;
      name.hex(hash, remote::kHashBytes);
      wherry_module* module = nullptr;
      wherry_status status = wherry_module_load_memory(bytes, size, name.text(), &module, &error_);
      failure = adopt(status, module, model);
    }
    release(bytes, size);
    return failure;
  }

  /// An instance's threads inherit this thread's cores when they start.
  Failure instantiate(Model& model, Call& call) {
    if (call.cores & ~allCores_)
      return {"the device has no such core, or its server may not use it",
              "cores are numbered from 0, as in /proc/cpuinfo"};
    if (!call.cores && call.threads <= runtime::countCores(bigCores_))
      call.cores = bigCores_;
    if (call.cores != cores_ && platform::setAffinity(call.cores ? call.cores : allCores_) < 0)
      return {"the device does not let its server choose cores"};
    cores_ = call.cores;
    if (call.threads == 0) {
      call.threads = runtime::countCores(call.cores);
      uint32_t cores = wherry_this_device()->cores;
      if (call.threads == 0)
        call.threads = cores < WHERRY_MAX_THREADS ? cores : WHERRY_MAX_THREADS;
    }
    if (model.instance && model.threads == call.threads && model.cores == call.cores &&
        model.gpu == gpu_ && !model.lost)
      return {};
    if (!wherry_module_state_count(model.module)) {
      wherry_instance_destroy(model.instance);
      model.instance = nullptr;
    }
    wherry_instance_options options = {sizeof options, call.threads, gpu_.number, gpu_.flags,
                                       gpu_.batchLength};
    // A phone's shell has no home to keep a cache in.
    FixedText kernels;
    if (options_.store && !platform::variable("WHERRY_GPU_CACHE"))
      options.cache_folder = (kernels << options_.store << "/kernels").text();
    options.dsp_folder = options_.dspFolder;
    if (options_.strict) {
      options.allocate = [](void*, size_t bytes, size_t alignment) {
        return allocateGuarded(bytes, alignment);
      };
      options.release = [](void*, void* memory, size_t bytes) { releaseGuarded(memory, bytes); };
    }
    options.context = &warnings_;
    options.log = [](void* warnings, int32_t level, const char* message) {
      if (level == WHERRY_LOG_WARNING)
        static_cast<runtime::Text*>(warnings)->add(message, "\n");
    };
    wherry_instance *old = model.instance, *made = nullptr;
    // Here a wrong argument is an option, and no tensor.
    if (wherry_status status = wherry_instance_create(model.module, &options, &made, &error_))
      return status == WHERRY_ERROR_ARGUMENT ? Failure{error_.message, error_.hint}
                                             : outcome(status);
    model = {model.module, made, call.threads, call.cores, gpu_};
    Failure failure = carryStateOver(model, old);
    wherry_instance_destroy(old);
    return failure;
  }

  HostedOptions options_;
  ModuleStore store_;
  alignas(16) uint8_t small_[1 << 19];
  Pool pool_;
  GuardedOutputs guarded_;
  wherry_error error_;
  GpuChoices gpu_ = {};
  char log_[2048], warningText_[2048];
  runtime::Text warnings_;
  uint64_t allCores_ = platform::affinity(), bigCores_ = runtime::bigCores(allCores_), cores_ = 0;
};

/// Nothing else would stop a module that spins after its client has gone. At any other time the
/// main thread notices for itself, and tidies up.
void* watchClient(void* running) {
  platform::waitForHangUp(platform::kStandardInput);
  while (!__atomic_load_n(static_cast<uint32_t*>(running), __ATOMIC_SEQ_CST))
    platform::waitReadable(-1, 100);
  platform::exitProcess(0);
}

} // namespace

void serveStandardStreams(const HostedOptions& options) {
  StandardChannel channel;
  HostedMachine machine(options);
  platform::Thread watchdog;
  platform::startThread(watchdog, watchClient, &machine.running);
  serve(channel, machine);
  platform::exitProcess(0);
}

} // namespace wherry::server
