// The library's one entry point, which FastRPC calls with the buffers of protocol.h mapped.
#include "runtime/bytes.h"
#include "runtime/drivers/fastrpc/dsp/runner.h"
#include "runtime/drivers/fastrpc/dsp/system.h"

namespace wherry::dsp {
namespace {

using namespace fastrpc;

/// The system's own limit on a thread's stack.
constexpr uint64_t kMostStackBytes = 8 << 20;

/// What a handle stands for.
struct Session {
  Runner runner;
  Model* model;
  Signature signature;
  /// The inputs' dimensions, then the outputs', then every tensor's address.
  int64_t* dims;
  void** pointers;
  /// A call's buffers are mapped only until it returns, so a run that pauses works on copies.
  char* copies;
  size_t copiedInputBytes, copiedOutputBytes;
};

template <typename T>
T* contents(const Argument& argument, size_t bytes = sizeof(T)) {
  return argument.buffer.bytes == bytes ? static_cast<T*>(argument.buffer.data) : nullptr;
}

void unload(Session& session) {
  session.runner.stop();
  platform::freePages(session.copies, 0);
  platform::freePages(session.dims, 0);
  LoadLock lock;
  releaseModel(session.model);
}

int32_t start(Session& session, const LoadRequest& request, const Argument& module, Reply& reply) {
  runtime::Text cause(reply.cause);
  LoadLock lock;
  session.model = acquireModel(request.moduleKey, module, cause);
  if (!session.model)
    return kCannotLoad;
  const Signature& s = session.signature = request.signature;
  size_t dimCount = s.inputDims + s.outputDims;
  session.dims = static_cast<int64_t*>(
      platform::allocatePages(8 * dimCount + sizeof(void*) * (s.inputs + s.outputs)));
  reply.size = request.threads * request.stackBytes;
  if (!session.dims || request.stackBytes > kMostStackBytes)
    return kOutOfMemory;
  session.pointers = reinterpret_cast<void**>(session.dims + dimCount);
  session.runner.call = {.input_dims = session.dims,
                         .output_dims = session.dims + s.inputDims,
                         .inputs = session.pointers,
                         .outputs = session.pointers + s.inputs};
  if (session.runner.start(*session.model, request.threads, request.stackBytes))
    return WHERRY_CALL_OK;
  return kOutOfMemory;
}

/// Answers even a driver of another version, and even with no session.
Code load(Session* session, Argument* arguments) {
  const auto* request = contents<LoadRequest>(arguments[0]);
  auto* reply = contents<Reply>(arguments[2]);
  if (!reply || (session && session->model))
    return kBadParameter;
  *reply = {};
  if (!request || request->version != kProtocolVersion) {
    reply->status = kOtherVersion;
  } else if (!session) {
    reply->status = kCannotLoad;
    runtime::Text(reply->cause).add("its system has no ", missingImport());
  } else {
    reply->status = start(*session, *request, arguments[1], *reply);
  }
  return kSuccess;
}

void answer(const Session& session, int32_t status, Reply& reply) {
  const Runner& runner = session.runner;
  reply = {.status = status,
           .layer = runner.layer.number,
           .size = status == kAfterLayer ? runner.layer.bytes : runner.call.arena_bytes};
  if (runner.call.error)
    runtime::Text(reply.cause).add(runner.call.error);
  __builtin_memcpy(reply.dims(), runner.call.output_dims, 8 * session.signature.outputDims);
}

Code plan(Session& session, Argument* arguments) {
  const Signature& s = session.signature;
  auto* request = contents<CallRequest>(arguments[0], CallRequest::bytes(s));
  auto* reply = contents<Reply>(arguments[1], Reply::bytes(s));
  if (!request || !reply || session.runner.paused())
    return kBadParameter;
  __builtin_memcpy(session.dims, request->dims(), 8 * s.inputDims);
  answer(session, session.runner.plan(), *reply);
  return kSuccess;
}

int32_t begin(Session& session, CallRequest& request, const Argument& in, const Argument& out) {
  const Signature& s = session.signature;
  auto *inputs = static_cast<char*>(in.buffer.data), *outputs = static_cast<char*>(out.buffer.data);
  bool observed = request.command == Command::StartObserved;
  platform::freePages(session.copies, 0);
  session.copies = nullptr;
  if (observed) {
    session.copiedInputBytes = runtime::roundUp(in.buffer.bytes, kTensorAlign);
    session.copiedOutputBytes = out.buffer.bytes;
    session.runner.call.arena_bytes = session.copiedInputBytes + session.copiedOutputBytes;
    session.copies = static_cast<char*>(platform::allocatePages(session.runner.call.arena_bytes));
    if (!session.copies)
      return kOutOfMemory;
    inputs = static_cast<char*>(__builtin_memcpy(session.copies, inputs, in.buffer.bytes));
    outputs = inputs + session.copiedInputBytes;
  }
  __builtin_memcpy(session.dims, request.dims(), 8 * s.inputDims);
  for (size_t tensor = 0; tensor < s.inputs + s.outputs; ++tensor) {
    uint32_t offset = request.offsets(s)[tensor];
    session.pointers[tensor] =
        offset == kInArena ? nullptr : (tensor < s.inputs ? inputs : outputs) + offset;
  }
  return session.runner.run(observed);
}

Code run(Session& session, Argument* arguments) {
  const Signature& s = session.signature;
  auto* request = contents<CallRequest>(arguments[0], CallRequest::bytes(s));
  auto* reply = contents<Reply>(arguments[2], Reply::bytes(s));
  const Argument& outputs = arguments[3];
  if (!request || !reply)
    return kBadParameter;
  bool resumes = request->command == Command::Continue || request->command == Command::Stop;
  if (resumes != session.runner.paused() ||
      (resumes && outputs.buffer.bytes != session.copiedOutputBytes))
    return kBadState;
  int32_t status = resumes ? session.runner.resume(request->command == Command::Stop)
                           : begin(session, *request, arguments[1], outputs);
  if (session.copies && status == WHERRY_CALL_OK)
    __builtin_memcpy(outputs.buffer.data, session.copies + session.copiedInputBytes,
                     outputs.buffer.bytes);
  answer(session, status, *reply);
  return kSuccess;
}

Code fetch(const Session& session, Argument* arguments) {
  const auto* source = contents<uint32_t>(arguments[0]);
  const Runner& runner = session.runner;
  size_t bytes = arguments[1].buffer.bytes;
  const void* data = nullptr;
  if (source && *source == kLayerResult && runner.paused() && bytes <= runner.layer.bytes)
    data = runner.layer.data;
  else if (source && *source < session.signature.outputs &&
           runner.holds(runner.call.outputs[*source], bytes))
    data = runner.call.outputs[*source];
  if (!data)
    return kBadParameter;
  __builtin_memcpy(arguments[1].buffer.data, data, bytes);
  return kSuccess;
}

/// Where the system lacks an import, a handle opens with no session, so that Load can say which.
constexpr uint64_t kNoSessionHandle = 1;

Session* sessionOf(uint64_t handle) {
  return handle == kNoSessionHandle ? nullptr : reinterpret_cast<Session*>(handle);
}

Code open(uint64_t& handle) {
  handle = missingImport() ? kNoSessionHandle
                           : reinterpret_cast<uintptr_t>(platform::allocatePages(sizeof(Session)));
  return handle ? kSuccess : kNoMemory;
}

Code close(Session* session) {
  if (session) {
    unload(*session);
    platform::freePages(session, sizeof *session);
  }
  return kSuccess;
}

Code dispatch(Session* session, uint32_t scalars, Argument* arguments) {
  bool ready = session && session->runner.started();
  switch (scalars) {
  case kOpen: return open(arguments[2].handle);
  case kClose: return close(sessionOf(arguments[0].handle));
  case kLoad: return load(session, arguments);
  case kPlan: return ready ? plan(*session, arguments) : kBadState;
  case kRun: return ready ? run(*session, arguments) : kBadState;
  case kFetch: return ready ? fetch(*session, arguments) : kBadState;
  default: return kUnsupported;
  }
}

} // namespace

[[gnu::visibility("default")]] int invoke(uint64_t handle, uint32_t scalars,
                                          Argument* arguments) asm(WHERRY_DSP_ENTRY);

int invoke(uint64_t handle, uint32_t scalars, Argument* arguments) {
  Code code = dispatch(sessionOf(handle), scalars, arguments);
  return code == kSuccess ? 0 : static_cast<int>(kFromDsp + code);
}

} // namespace wherry::dsp
