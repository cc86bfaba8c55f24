// The instance's tensors lie in one block of shared memory, outputs first, and a call passes the
// two stretches of it. The arena is on the DSP, so the instance is asked for none.
#include "runtime/drivers/fastrpc/session.h"

#include "runtime/drivers/fastrpc/program.h"
#include "runtime/drivers/fastrpc/protocol.h"
#include "runtime/tensor_check.h"

namespace wherry::fastrpc {
namespace {

using runtime::Report;

Signature signatureOf(const wherry_module& module) {
  Signature s = {module.manifest->input_count, module.manifest->output_count};
  for (size_t tensor = 0; tensor < module.tensorCount(); ++tensor)
    (tensor < s.inputs ? s.inputDims : s.outputDims) += module.tensors[tensor].ndim;
  return s;
}

wherry_status checkOutcome(Reply& reply, Report& report) {
  reply.cause[sizeof reply.cause - 1] = 0;
  switch (reply.status) {
  case kOutOfMemory:
    report.hint.add("close other programs that use the DSP, or use smaller inputs");
    return report.fail(WHERRY_ERROR_RESOURCES, "out of memory: ", report.subject, " needs ",
                       reply.size, " bytes on the DSP");
  case kCannotLoad:
    report.hint.add("please report it, with the device's name; the model can still run on the CPU");
    return report.fail(WHERRY_ERROR_DEVICE, "the DSP cannot load ", report.subject, ": ",
                       reply.cause);
  case kOtherVersion:
    report.hint.add("take it and the runtime from the same `wherry sdk`");
    return report.fail(WHERRY_ERROR_DEVICE,
                       "the DSP found a " WHERRY_DSP_LIBRARY " of another release");
  default: return WHERRY_OK;
  }
}

class Session final : public runtime::Driver {
public:
  Session(const wherry_module& module, uint32_t threads)
      : module_(module), library_(module.dsp->library), signature_(signatureOf(module)),
        threads_(threads) {}

  wherry_status open(const char* folder, Report& report) {
    reply_ = static_cast<Reply*>(platform::allocatePages(messageBytes()));
    if (!reply_)
      return report.outOfMemory(messageBytes());
    request_ = reinterpret_cast<CallRequest*>(reply_->dims() + signature_.outputDims);
    if (folder && *folder)
      WHERRY_TRY(addSearchFolder(library_, folder, report));
    return connect(report);
  }

  void close() override {
    disconnect();
    tensors_.release(library_);
    fetched_.release(library_);
    platform::freePages(reply_, messageBytes());
    runtime::destroy(this);
  }

  wherry_status reserve(size_t bytes, char*& memory, Report& report) override {
    WHERRY_TRY(tensors_.reserve(library_, bytes, report));
    memory = tensors_.data;
    return WHERRY_OK;
  }

  wherry_status plan(wherry_call& call, int32_t& result, Report& report) override {
    WHERRY_TRY(connect(report));
    __builtin_memcpy(request_->dims(), call.input_dims, 8 * size_t{signature_.inputDims});
    Argument arguments[] = {requestArgument(), replyArgument()};
    WHERRY_TRY(invoke(kPlan, arguments, report));
    WHERRY_TRY(deliver(call, result, report));
    for (size_t tensor = signature_.inputs, bytes = 0; tensor < module_.tensorCount(); ++tensor)
      offsets()[tensor] = sizeOf(call, tensor, bytes) ? 0 : kInArena;
    return WHERRY_OK;
  }

  wherry_status run(wherry_call& call, int32_t& result, Report& report) override {
    WHERRY_TRY(connect(report));
    request_->command = call.after_layer ? Command::StartObserved : Command::Start;
    Argument arguments[] = {requestArgument(), stretch(call, call.inputs, 0, signature_.inputs),
                            replyArgument(),
                            stretch(call, call.outputs, signature_.inputs, signature_.outputs)};
    WHERRY_TRY(invoke(kRun, arguments, report));
    arguments[1] = {};
    while (reply_->status == kAfterLayer) {
      WHERRY_TRY(observe(call, report));
      WHERRY_TRY(invoke(kRun, arguments, report));
    }
    WHERRY_TRY(deliver(call, result, report));
    return result == WHERRY_CALL_OK ? fetchLateOutputs(call, report) : WHERRY_OK;
  }

private:
  size_t messageBytes() const { return Reply::bytes(signature_) + CallRequest::bytes(signature_); }
  Argument requestArgument() const { return {{request_, CallRequest::bytes(signature_)}}; }
  Argument replyArgument() const { return {{reply_, Reply::bytes(signature_)}}; }
  uint32_t* offsets() const { return request_->offsets(signature_); }

  wherry_status connect(Report& report) {
    if (connected_)
      return WHERRY_OK;
    WHERRY_TRY(openHandle(library_, handle_, report));
    connected_ = true;
    const Program& program = *module_.dsp;
    LoadRequest request = {kProtocolVersion, threads_, reinterpret_cast<uintptr_t>(&program),
                           program.stackBytes, signature_};
    Argument arguments[] = {{{&request, sizeof request}},
                            {{program.file.data, program.file.capacity}},
                            {{reply_, sizeof *reply_}}};
    WHERRY_TRY(invoke(kLoad, arguments, report));
    if (reply_->status != WHERRY_CALL_OK)
      disconnect();
    return checkOutcome(*reply_, report);
  }

  void disconnect() {
    if (connected_)
      library_.close(handle_);
    connected_ = false;
  }

  /// After a failure the DSP's state is unknown, so the next call starts afresh.
  wherry_status invoke(uint32_t method, Argument* arguments, Report& report) {
    int code = library_.invoke(handle_, method, arguments);
    if (!code)
      return WHERRY_OK;
    disconnect();
    return explain(code, method == kLoad ? "load the model on the DSP" : "run the model on the DSP",
                   report);
  }

  /// Gives the reply to the caller as the module itself would have.
  wherry_status deliver(wherry_call& call, int32_t& result, Report& report) {
    WHERRY_TRY(checkOutcome(*reply_, report));
    result = reply_->status;
    call.error = *reply_->cause ? reply_->cause : nullptr;
    call.arena_bytes = 0;
    if (result == WHERRY_CALL_OK)
      __builtin_memcpy(call.output_dims, reply_->dims(), 8 * size_t{signature_.outputDims});
    return WHERRY_OK;
  }

  /// False if a size is not known yet. The call's dimensions lie as the module's do.
  bool sizeOf(const wherry_call& call, size_t tensor, size_t& bytes) const {
    const wherry_tensor_info& info = module_.tensors[tensor];
    size_t at = info.shape - module_.dims;
    const int64_t* dims = tensor < signature_.inputs
                              ? call.input_dims + at
                              : call.output_dims + (at - signature_.inputDims);
    return runtime::tensorBytes(info.dtype, {dims, static_cast<size_t>(info.ndim)}, bytes);
  }

  /// The bytes that span `count` tensors from number `first`, whose offsets in them it records.
  Argument stretch(const wherry_call& call, const void* const* tensors, size_t first,
                   size_t count) {
    auto placeOf = [&](size_t at) -> size_t {
      return static_cast<const char*>(tensors[at]) - tensors_.data;
    };
    size_t begin = tensors_.capacity, end = 0;
    for (size_t at = 0, bytes = 0; at < count; ++at)
      if (offsets()[first + at] != kInArena && sizeOf(call, first + at, bytes)) {
        begin = placeOf(at) < begin ? placeOf(at) : begin;
        end = placeOf(at) + bytes > end ? placeOf(at) + bytes : end;
      }
    for (size_t at = 0; at < count; ++at)
      if (offsets()[first + at] != kInArena)
        offsets()[first + at] = placeOf(at) - begin;
    return begin < end ? Argument{{tensors_.data + begin, end - begin}} : Argument{};
  }

  wherry_status copyFromDsp(uint32_t source, char* to, size_t bytes, Report& report) {
    Argument arguments[] = {{{&source, sizeof source}}, {{to, bytes}}};
    return bytes ? invoke(kFetch, arguments, report) : WHERRY_OK;
  }

  /// Shows the layer that has just run to the observer, and says how the run goes on.
  wherry_status observe(const wherry_call& call, Report& report) {
    if (wherry_status failure = fetched_.reserve(library_, reply_->size, report)) {
      disconnect();
      return failure;
    }
    WHERRY_TRY(copyFromDsp(kLayerResult, fetched_.data, reply_->size, report));
    bool stops = call.after_layer &&
                 call.after_layer(call.context, reply_->layer, fetched_.data, reply_->size);
    request_->command = stops ? Command::Stop : Command::Continue;
    return WHERRY_OK;
  }

  wherry_status fetchLateOutputs(const wherry_call& call, Report& report) {
    uint64_t total = 0;
    for (size_t tensor = signature_.inputs, bytes = 0; tensor < module_.tensorCount(); ++tensor)
      if (offsets()[tensor] == kInArena && sizeOf(call, tensor, bytes))
        total += runtime::roundUp(bytes + 1, kTensorAlign);
    if (!total)
      return WHERRY_OK;
    WHERRY_TRY(fetched_.reserve(library_, total, report));
    char* next = fetched_.data;
    for (size_t tensor = signature_.inputs, bytes = 0; tensor < module_.tensorCount(); ++tensor)
      if (offsets()[tensor] == kInArena && sizeOf(call, tensor, bytes)) {
        WHERRY_TRY(copyFromDsp(tensor - signature_.inputs, next, bytes, report));
        call.outputs[tensor - signature_.inputs] = next;
        next += runtime::roundUp(bytes + 1, kTensorAlign);
      }
    return WHERRY_OK;
  }

  const wherry_module& module_;
  const Library& library_;
  Signature signature_;
  uint32_t threads_;
  uint64_t handle_ = 0;
  bool connected_ = false;
  Reply* reply_ = nullptr;
  CallRequest* request_ = nullptr;
  SharedBlock tensors_ = {}, fetched_ = {};
};

} // namespace

wherry_status openSession(const wherry_module& module, const wherry_instance_options& options,
                          runtime::Driver*& driver, Report& report) {
  auto* session = runtime::create<Session>(module, options.threads);
  driver = session;
  return session ? session->open(options.dsp_folder, report) : report.outOfMemory(sizeof(Session));
}

} // namespace wherry::fastrpc
