#include "runtime/drivers/gpu/session.h"

#include "runtime/drivers/gpu/queue.h"
#include "runtime/drivers/gpu/race.h"
#include "runtime/drivers/gpu/search.h"
#include "runtime/drivers/gpu/sharing.h"
#include "runtime/host.h"

namespace wherry::runtime::gpu {
namespace {

constexpr uint32_t kDefaultBatchLength = 32;

class Session final : public Driver {
public:
  explicit Session(wherry_module& module) : module_(module) {}

  wherry_status open(const Api& api, const wherry_instance_options& options, Report& report) {
    size_t length = options.gpu_batch_length ? options.gpu_batch_length : kDefaultBatchLength;
    if (options.gpu_flags & WHERRY_GPU_ONE_KERNEL_A_SUBMIT)
      length = 1;
    ownCacheFolder_ = options.cache_folder != nullptr;
    Text(cacheFolder_).add(ownCacheFolder_ ? options.cache_folder : "");
    WHERRY_TRY(acquireDevice(api, options, device_, report));
    if (device_->facts().kind == Kind::Software && options.gpu == 0)
      WHERRY_TRY(acceptSoftware(options, report));
    if (!queue_.open(*device_, length))
      return report.outOfMemory(length * sizeof(Launch));
    return allocateBuffer(*device_, sizeof(uint32_t), Use::Shared, fault_, report);
  }

  void close() override {
    queue_.close();
    wherry_buffer_release(memory_);
    wherry_buffer_release(arena_);
    wherry_buffer_release(fault_);
    if (device_) {
      releaseProgram(*device_, program_);
      releaseDevice(*device_);
    }
    destroy(this);
  }

  wherry_status reserve(size_t bytes, char*& memory, Report& report) override {
    wherry_buffer_release(memory_);
    WHERRY_TRY(allocateBuffer(*device_, bytes, Use::Shared, memory_, report));
    memory = memory_->host;
    return WHERRY_OK;
  }

  // The module's code keeps its own books in the arena while kernels run, so that can never be
  // handed over whole, as inputs and outputs are.
  bool keepsArenaApart() const override { return true; }

  wherry_status reserveArena(size_t bytes, void*& arena, Report& report) override {
    if (!arena_ || arena_->bytes < bytes) {
      arena = nullptr;
      bytes = roomToGrow(module_, arena_ ? arena_->bytes : 0, bytes);
      wherry_buffer_release(arena_);
      WHERRY_TRY(allocateBuffer(*device_, bytes, Use::Working, arena_, report));
    }
    arena = arena_->host;
    return WHERRY_OK;
  }

  wherry_status load(Report& report) override {
    // wherry_plan says where the program is before it checks a size.
    size_t count = module_.dimCount + 1;
    auto* dims = static_cast<int64_t*>(platform::allocatePages(count * sizeof(int64_t)));
    if (!dims)
      return report.outOfMemory(count * sizeof(int64_t));
    wherry_call call = {.threads = 1,
                        .input_dims = dims,
                        .output_dims = dims + module_.firstDim(module_.inputCount()),
                        .gpu = &services_};
    module_.entries.plan(&call);
    platform::freePages(dims, count * sizeof(int64_t));
    return loadProgram(report);
  }

  wherry_status plan(wherry_call& call, int32_t& result, Report& report) override {
    call.gpu = &services_;
    result = module_.entries.plan(&call);
    return result != WHERRY_CALL_OK || program_ ? WHERRY_OK : loadProgram(report);
  }

  wherry_status run(wherry_call& call, int32_t& result, Report& report) override {
    WHERRY_TRY(checkAlive(*device_, report));
    WHERRY_TRY(clearFault(report));
    report_ = &report;
    status_ = WHERRY_OK;
    mayHaveFailed_ = undoing_ = false;
    queue_.restart(*program_, layerTimes_);
    result = module_.entries.run(&call);
    if (result == WHERRY_CALL_OK)
      return queue_.flush(report);
    Report quiet(nullptr);
    queue_.finish(quiet);
    return status_;
  }

  wherry_status publish(const void* data, size_t bytes, Report& report) override {
    return move(data, bytes, /*toDevice=*/true, report);
  }

  wherry_status fetch(const void* data, size_t bytes, Report& report) override {
    WHERRY_TRY(queue_.flush(report));
    return finishIfFailed(move(data, bytes, /*toDevice=*/false, report));
  }

  /// Also reports an index that a launch found out of range.
  wherry_status finish(Report& report) override {
    bool checks = mayHaveFailed_ && !undoing_;
    mayHaveFailed_ = false;
    if (checks) {
      WHERRY_TRY(queue_.flush(report));
      WHERRY_TRY(
          finishIfFailed(startTransfer(*fault_, 0, sizeof(uint32_t), /*toDevice=*/false, report)));
    }
    WHERRY_TRY(queue_.finish(report));
    if (!checks)
      return WHERRY_OK;
    auto layer = Bytes{fault_->host, fault_->bytes}.read<uint32_t>(0);
    faultIsClear_ = layer >= module_.manifest->layer_count;
    if (faultIsClear_)
      return WHERRY_OK;
    return report.fail(WHERRY_ERROR_VALUE, report.subject, " cannot run on these inputs: node ",
                       Quoted{program_->layerName(layer)}, ": an index is out of range");
  }

  void planRace(wherry_instance& first) override { gpu::planRace(first, recordOf(first)); }

  wherry_status runRace(wherry_instance& method, Report& report) override {
    return gpu::runRace(method, recordOf(method), report);
  }

  bool timeLayers(uint64_t* nanoseconds) override {
    layerTimes_ = nanoseconds;
    return true;
  }

  wherry_status allocate(size_t bytes, wherry_buffer*& buffer, Report& report) override {
    return allocateZeros(bytes, Use::Shared, buffer, report);
  }

  wherry_status allocateState(Block& block, Report& report) override {
    Buffer* buffer = nullptr;
    WHERRY_TRY(allocateZeros(block.capacity, Use::Working, buffer, report));
    block = {buffer->host, block.capacity, buffer};
    return WHERRY_OK;
  }

  void releaseState(const Block& block) override {
    wherry_buffer_release(static_cast<Buffer*>(block.buffer));
  }

  wherry_status transferState(const Block& block, size_t bytes, bool toDevice,
                              Report& report) override {
    return transfer(*static_cast<Buffer*>(block.buffer), 0, bytes, toDevice, report);
  }

  void* locate(const DLTensor& tensor, size_t bytes) override {
    Lock lock(device_->lock);
    for (Buffer* buffer = device_->buffers; buffer; buffer = buffer->next)
      if (buffer == tensor.data && tensor.device.device_type == device_->api->dlpack &&
          Bytes{buffer->host, buffer->bytes}.holds(tensor.byte_offset, bytes))
        return buffer->host + tensor.byte_offset;
    return nullptr;
  }

private:
  const char* cacheFolder() const { return ownCacheFolder_ ? cacheFolder_ : nullptr; }

  RaceRecord recordOf(const wherry_instance& instance) const {
    const uint64_t parts[] = {module_.first->checksum, device_->facts().identity,
                              instance.call.threads};
    return {cacheFolder(),
            hashOf(module_.target, lengthOf(module_.target), hashOf(parts, sizeof parts))};
  }

  wherry_status loadProgram(Report& report) {
    if (!services_.program)
      return report.damaged("its target has a GPU, and its code has none");
    return acquireProgram(*device_, *services_.program, services_.weights,
                          module_.manifest->gpu_weight_bytes, cacheFolder(), program_, report);
  }

  wherry_status allocateZeros(size_t bytes, Use use, Buffer*& buffer, Report& report) {
    WHERRY_TRY(allocateBuffer(*device_, bytes, use, buffer, report));
    __builtin_memset(buffer->host, 0, buffer->bytes);
    wherry_status status = transfer(*buffer, 0, buffer->bytes, /*toDevice=*/true, report);
    if (status != WHERRY_OK) {
      wherry_buffer_release(buffer);
      buffer = nullptr;
    }
    return status;
  }

  /// A software driver is what remains when a GPU's own is broken, and is far slower than the CPU.
  wherry_status acceptSoftware(const wherry_instance_options& options, Report& report) {
    constexpr const char* kWhat = " is a software driver, which runs on the CPU; no GPU was found";
    Quoted name{device_->facts().name};
    if (module_.first->fallback && !contains(module_.target, "+software"))
      return report.fail(WHERRY_ERROR_NO_DEVICE, name, kWhat);
    Host(options).log(WHERRY_LOG_WARNING, name, kWhat);
    return WHERRY_OK;
  }

  static int32_t serve(void* context, size_t request, size_t layer, size_t argument) {
    auto& self = *static_cast<Session*>(context);
    self.undoing_ |= request == WHERRY_GPU_FAIL;
    // The first failure is the one to report.
    Report quiet(nullptr);
    wherry_status status =
        self.answer(request, layer, argument, self.undoing_ ? quiet : *self.report_);
    self.status_ = self.undoing_ ? self.status_ : status;
    return status == WHERRY_OK ? WHERRY_CALL_OK : WHERRY_CALL_DEVICE_FAILED;
  }

  wherry_status answer(size_t request, size_t layer, size_t argument, Report& report) {
    // What would have saved the old values may be among the launches that were dropped.
    if (request == WHERRY_GPU_FAIL)
      return queue_.isWhole() ? WHERRY_OK : WHERRY_ERROR_DEVICE;
    if (request == WHERRY_GPU_LAUNCH)
      return launch(layer, argument, report);
    const auto* data = reinterpret_cast<const void*>(services_.words[0]);
    if (request == WHERRY_GPU_FETCH) {
      WHERRY_TRY(fetchNow(data, services_.words[1], report));
      fetchedAt_ = layerTimes_ ? platform::nanoseconds() : 0;
      return WHERRY_OK;
    }
    WHERRY_TRY(publish(data, services_.words[1], report));
    if (layerTimes_ && layer < module_.manifest->layer_count)
      layerTimes_[layer] += platform::nanoseconds() - fetchedAt_;
    return WHERRY_OK;
  }

  wherry_status finishIfFailed(wherry_status status) {
    if (Report quiet(nullptr); status != WHERRY_OK)
      queue_.finish(quiet);
    return status;
  }

  wherry_status clearFault(Report& report) {
    if (faultIsClear_)
      return WHERRY_OK;
    __builtin_memset(fault_->host, 0xff, sizeof(uint32_t));
    WHERRY_TRY(startTransfer(*fault_, 0, sizeof(uint32_t), /*toDevice=*/true, report));
    faultIsClear_ = true;
    return WHERRY_OK;
  }

  static wherry_status released(Report& report) {
    return report.fail(WHERRY_ERROR_ARGUMENT,
                       "an input or an output is in a buffer that has been released");
  }

  wherry_status move(const void* data, size_t bytes, bool toDevice, Report& report) {
    // To fetch no bytes is to say that the CPU will write there.
    Buffer* buffer = bufferAt(*device_, data, bytes ? bytes : 1);
    if (!buffer)
      return bytes ? released(report) : WHERRY_OK;
    return startTransfer(*buffer, static_cast<const char*>(data) - buffer->host, bytes, toDevice,
                         report);
  }

  /// Widens a binding to take in an operand, and gives the operand's offset in the buffer.
  wherry_status cover(Binding& binding, size_t address, size_t bytes, uint32_t& offset,
                      Report& report) {
    Buffer* buffer = &program_->weights;
    auto start = reinterpret_cast<size_t>(services_.weights);
    if (address == 0) {
      mayHaveFailed_ = true;
      faultIsClear_ = false;
      buffer = fault_;
      start = 0;
    } else if (address - start >= buffer->bytes) {
      buffer = bufferAt(*device_, reinterpret_cast<const void*>(address), bytes);
      if (!buffer)
        return released(report);
      start = reinterpret_cast<size_t>(buffer->host);
    }
    offset = address - start;
    size_t low = offset & -kOffsetAlign, high = roundUp(offset + bytes, 16);
    if (binding.buffer) {
      high = high > binding.offset + binding.bytes ? high : binding.offset + binding.bytes;
      low = low < binding.offset ? low : binding.offset;
    }
    binding = {buffer, buffer->serial, low, high - low};
    return WHERRY_OK;
  }

  wherry_status launch(size_t layer, size_t number, Report& report) {
    const wherry_gpu_kernel& kernel = program_->kernel(number);
    const size_t *operands = services_.words + 2, *sizes = operands + 2 * kernel.operand_count;
    if (services_.words[0] == 0)
      return WHERRY_OK;
    Launch launch = {.kernel = static_cast<uint32_t>(number),
                     .parameters = {0, static_cast<uint32_t>(layer)}};
    uint32_t* offsets = launch.parameters + 2;
    auto isImage = [&](size_t at) { return kernel.binding_of[at] >= WHERRY_GPU_IMAGE_F32; };
    for (size_t at = 0; at < kernel.operand_count; ++at) {
      if (isImage(at))
        offsets[at] = operands[2 * at] - reinterpret_cast<size_t>(services_.weights);
      else if (size_t bytes = operands[2 * at + 1])
        WHERRY_TRY(cover(launch.bindings[kernel.binding_of[at]], operands[2 * at], bytes,
                         offsets[at], report));
    }
    for (size_t at = 0; at < kernel.operand_count; ++at)
      if (device_->windows && operands[2 * at + 1] && !isImage(at))
        offsets[at] -= launch.bindings[kernel.binding_of[at]].offset;
    for (size_t at = 0; at < kernel.size_count; ++at)
      offsets[kernel.operand_count + at] = sizes[at];

    for (size_t at = 0; at < kernel.binding_count; ++at) {
      Binding& binding = launch.bindings[at];
      // An empty tensor still needs something bound.
      if (!binding.buffer)
        binding = {fault_, fault_->serial, 0, fault_->bytes};
      if (device_->windows && binding.bytes > device_->facts().range) {
        report.hint.add("use smaller inputs, or fix their sizes with --shape or --dim, which moves "
                        "such a layer to the CPU");
        return report.fail(WHERRY_ERROR_RESOURCES, "node ", Quoted{program_->layerName(layer)},
                           " needs ", binding.bytes, " bytes in one binding, and ",
                           Quoted{device_->facts().name}, " allows ", device_->facts().range);
      }
    }
    return queue_.add(launch, services_.words[0], services_.words[1], report);
  }

  wherry_module& module_;
  Device* device_ = nullptr;
  Program* program_ = nullptr;
  Buffer *memory_ = nullptr, *arena_ = nullptr;
  /// One word, in which a kernel that meets a bad index leaves its layer's number.
  Buffer* fault_ = nullptr;
  bool mayHaveFailed_ = false, faultIsClear_ = false;
  wherry_gpu_services services_ = {.context = this, .request = serve};

  /// Of the run in progress.
  Report* report_ = nullptr;
  wherry_status status_ = WHERRY_OK;
  bool undoing_ = false;

  uint64_t* layerTimes_ = nullptr;
  uint64_t fetchedAt_ = 0;
  bool ownCacheFolder_ = false;
  char cacheFolder_[1024] = {};
  Queue queue_;
};

} // namespace

wherry_status openSession(const Api& api, wherry_module& module,
                          const wherry_instance_options& options, Driver*& driver, Report& report) {
  auto* session = create<Session>(module);
  if (!session)
    return report.outOfMemory(sizeof *session);
  wherry_status status = session->open(api, options, report);
  if (status == WHERRY_OK)
    driver = session;
  else
    session->close();
  return status;
}

} // namespace wherry::runtime::gpu
