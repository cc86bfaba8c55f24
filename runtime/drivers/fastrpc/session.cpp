// The instance's tensors lie in one block of shared memory, outputs first. A call passes it twice:
// as far as the last input to be read, and as far as the last output to be written. The arena and
// the states are on the DSP.
#include "runtime/drivers/fastrpc/session.h"

#include "runtime/drivers/fastrpc/domain.h"
#include "runtime/drivers/fastrpc/program.h"
#include "runtime/drivers/fastrpc/state_block.h"
#include "runtime/host.h"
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
  case kOutOfMemory: return outOfDspMemory(reply.size, report);
  case kCannotLoad:
    report.hint.add("please report it, with the device's name; the model can still run on the CPU");
    return report.fail(WHERRY_ERROR_DEVICE, "the DSP cannot load ", report.subject, ": ",
                       reply.cause);
  case kOtherVersion:
    report.hint.add("take it and the runtime from the same `wherry sdk`");
    return report.fail(WHERRY_ERROR_DEVICE,
                       "the DSP found a " WHERRY_DSP_LIBRARY " of another release");
  case kNoVectorUnit:
    report.hint.add("close other programs that use the DSP, and run it again");
    return report.fail(WHERRY_ERROR_DEVICE, "the DSP refused ", report.subject,
                       " an HVX unit of 128 bytes");
  default: return WHERRY_OK;
  }
}

class Session final : public runtime::Driver {
public:
  Session(const wherry_module& module, const wherry_instance_options& options)
      : module_(module), library_(module.dsp->library), signature_(signatureOf(module)),
        threads_(options.threads), host_(options), domain_(library_) {}

  wherry_status open(const char* folder, Report& report) {
    reply_ = static_cast<Reply*>(platform::allocatePages(messageBytes()));
    if (!reply_)
      return report.outOfMemory(messageBytes());
    request_ = reinterpret_cast<CallRequest*>(reply_->dims() + signature_.outputDims);
    fetch_ = reinterpret_cast<FetchRequest*>(offsets() + module_.tensorCount());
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
    WHERRY_TRY(placeStates(call, report));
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

  wherry_status allocateState(runtime::Block& block, Report& report) override {
    return StateBlock::allocate(library_, block, report);
  }

  void releaseState(const runtime::Block& block) override { StateBlock::of(block.data).release(); }

  wherry_status transferState(const runtime::Block& block, size_t bytes, bool toDevice,
                              Report& report) override {
    if (toDevice)
      WHERRY_TRY(connect(report));
    return StateBlock::of(block.data).transfer(bytes, toDevice, report);
  }

private:
  wherry_status placeStates(const wherry_call& call, Report& report) {
    auto place = [&](size_t tensor, const void* data, bool isRead) -> wherry_status {
      size_t bytes = 0;
      WHERRY_TRY(
          StateBlock::of(data).ensure(isRead && sizeOf(call, tensor, bytes) && bytes, report));
      offsets()[tensor] = StateBlock::of(data).address() + kOnDsp;
      return WHERRY_OK;
    };
    for (size_t index = 0; index < module_.stateCount(); ++index) {
      const wherry_manifest_state& use = module_.state(index);
      if (use.input >= 0)
        WHERRY_TRY(place(use.input, call.inputs[use.input], /*isRead=*/true));
      if (use.output >= 0 && offsets()[signature_.inputs + use.output] != kInArena)
        WHERRY_TRY(place(signature_.inputs + use.output, call.outputs[use.output], false));
    }
    return WHERRY_OK;
  }

  size_t messageBytes() const {
    return Reply::bytes(signature_) + CallRequest::bytes(signature_) +
           FetchRequest::bytes(signature_.outputs + 1);
  }
  Argument requestArgument() const { return {{request_, CallRequest::bytes(signature_)}}; }
  Argument replyArgument() const { return {{reply_, Reply::bytes(signature_)}}; }
  uint32_t* offsets() const { return request_->offsets(signature_); }

  wherry_status connect(Report& report) {
    if (domain_.joined())
      return WHERRY_OK;
    const Program& program = *module_.dsp;
    LoadRequest request = {kProtocolVersion, threads_, reinterpret_cast<uintptr_t>(&program),
                           module_.manifest->stack_bytes, signature_};
    runtime::Text(request.suffix).add(module_.text(module_.manifest->suffix));
    Argument arguments[] = {{{&request, sizeof request}},
                            {{program.file.data, program.file.capacity}},
                            {{reply_, sizeof *reply_}}};
    request_->session = 0;
    // The domain that other instances opened may have died since they last used it.
    for (bool first = true;; first = false) {
      WHERRY_TRY(domain_.join(report));
      int code = domain_.invoke(kLoad, arguments, *reply_);
      if (!code)
        break;
      if (disconnect() || !first)
        return explain(code, "load the model on the DSP", report);
    }
    if (reply_->status != WHERRY_CALL_OK) {
      disconnect();
      return checkOutcome(*reply_, report);
    }
    request_->session = fetch_->session = reply_->address;
    noteClocks();
    return WHERRY_OK;
  }

  /// Whether the domain was alive.
  bool disconnect() {
    if (!domain_.joined())
      return false;
    bool alive = domain_.unload(request_->session);
    domain_.leave(/*dead=*/!alive);
    return alive;
  }

  /// After a failure the DSP's state is unknown, so the next call starts afresh.
  wherry_status invoke(uint32_t method, Argument* arguments, Report& report) {
    if (int code = domain_.invoke(method, arguments, *reply_)) {
      disconnect();
      return explain(code, "run the model on the DSP", report);
    }
    noteClocks();
    return WHERRY_OK;
  }

  void noteClocks() {
    if (!reply_->voteFailure || warnedOfClocks_)
      return;
    warnedOfClocks_ = true;
    constexpr const char* kSlow = "the DSP may stay at its lowest clock: HAP_power_request ";
    if (reply_->voteFailure == kNoVote)
      host_.log(WHERRY_LOG_WARNING, kSlow, "is missing");
    else
      host_.log(WHERRY_LOG_WARNING, kSlow, "failed with ", reply_->voteFailure);
  }

  /// Gives the reply to the caller as the module itself would have.
  wherry_status deliver(wherry_call& call, int32_t& result, Report& report) {
    if (reply_->status == kNoVectorUnit)
      disconnect();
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

  /// The block as far as the end of `count` tensors from number `first`, whose offsets it records.
  Argument stretch(const wherry_call& call, const void* const* tensors, size_t first,
                   size_t count) {
    size_t end = 0;
    for (size_t at = 0, bytes = 0; at < count; ++at) {
      uint32_t& offset = offsets()[first + at];
      if (offset == kInArena || offset & kOnDsp || !sizeOf(call, first + at, bytes))
        continue;
      offset = static_cast<const char*>(tensors[at]) - tensors_.data;
      end = offset + bytes > end ? offset + bytes : end;
    }
    return end ? Argument{{tensors_.data, end}} : Argument{};
  }

  /// Brings the pieces of `fetch_` into `fetched_`.
  wherry_status fetchPieces(Report& report) {
    uint64_t total = 0;
    for (size_t at = 0; at < fetch_->count; ++at)
      total += fetch_->pieces()[at].stride();
    WHERRY_TRY(fetched_.reserve(library_, total, report));
    Argument arguments[] = {{{fetch_, FetchRequest::bytes(fetch_->count)}},
                            {{reply_, sizeof *reply_}},
                            {{fetched_.data, static_cast<size_t>(total)}}};
    return invoke(kFetch, arguments, report);
  }

  /// Shows the layer that has just run to the observer, and says how the run goes on.
  wherry_status observe(const wherry_call& call, Report& report) {
    uint32_t layer = reply_->layer, bytes = reply_->size;
    fetch_->count = 1;
    *fetch_->pieces() = {kLayerResult, bytes};
    if (wherry_status failure = fetchPieces(report)) {
      disconnect();
      return failure;
    }
    bool stops = call.after_layer && call.after_layer(call.context, layer, fetched_.data, bytes);
    request_->command = stops ? Command::Stop : Command::Continue;
    return WHERRY_OK;
  }

  wherry_status fetchLateOutputs(const wherry_call& call, Report& report) {
    fetch_->count = 0;
    size_t bytes = 0;
    for (uint32_t output = 0; output < signature_.outputs; ++output)
      if (size_t tensor = signature_.inputs + output;
          offsets()[tensor] == kInArena && sizeOf(call, tensor, bytes))
        fetch_->pieces()[fetch_->count++] = {output, static_cast<uint32_t>(bytes)};
    if (!fetch_->count)
      return WHERRY_OK;
    WHERRY_TRY(fetchPieces(report));
    char* next = fetched_.data;
    for (size_t at = 0; at < fetch_->count; next += fetch_->pieces()[at++].stride())
      call.outputs[fetch_->pieces()[at].source] = next;
    return WHERRY_OK;
  }

  const wherry_module& module_;
  const Library& library_;
  Signature signature_;
  uint32_t threads_;
  runtime::Host host_;
  DomainShare domain_;
  bool warnedOfClocks_ = false;
  Reply* reply_ = nullptr;
  CallRequest* request_ = nullptr;
  FetchRequest* fetch_ = nullptr;
  SharedBlock tensors_ = {}, fetched_ = {};
};

} // namespace

wherry_status openSession(const wherry_module& module, const wherry_instance_options& options,
                          runtime::Driver*& driver, Report& report) {
  auto* session = runtime::create<Session>(module, options);
  driver = session;
  return session ? session->open(options.dsp_folder, report) : report.outOfMemory(sizeof(Session));
}

} // namespace wherry::fastrpc
