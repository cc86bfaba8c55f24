// The library's one entry point, which FastRPC calls with the buffers of protocol.h mapped.
#include "runtime/bytes.h"
#include "runtime/drivers/fastrpc/dsp/clocks.h"
#include "runtime/drivers/fastrpc/dsp/runner.h"
#include "runtime/drivers/fastrpc/dsp/system.h"
#include "runtime/drivers/fastrpc/lock.h"

namespace wherry::dsp {
namespace {

using namespace fastrpc;

/// The system's own limit on a thread's stack.
constexpr uint64_t kMostStackBytes = 8 << 20;

/// One instance. Its address is its number.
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
  Lock lock(loading);
  releaseModel(session.model);
  platform::freePages(&session, sizeof session);
}

int32_t start(Session& session, const LoadRequest& request, const Argument& module, Reply& reply) {
  runtime::Text cause(reply.cause);
  Lock lock(loading);
  session.model = acquireModel(request.moduleKey, module, cause);
  if (!session.model)
    return kCannotLoad;
  Entries entries = findEntries(*session.model, request.suffix);
  if (!entries.plan || !entries.run) {
    cause.add("its entry points are missing");
    return kCannotLoad;
  }
  const Signature& s = session.signature = request.signature;
  size_t dimCount = s.inputDims + s.outputDims;
  session.dims = static_cast<int64_t*>(
      platform::allocatePages(8 * dimCount + sizeof(void*) * (s.inputs + s.outputs)));
  reply.size = request.stackBytes;
  if (!session.dims || request.stackBytes > kMostStackBytes)
    return kOutOfMemory;
  session.pointers = reinterpret_cast<void**>(session.dims + dimCount);
  session.runner.call = {.input_dims = session.dims,
                         .output_dims = session.dims + s.inputDims,
                         .inputs = session.pointers,
                         .outputs = session.pointers + s.inputs};
  bool started = session.runner.start(entries, request.threads, request.stackBytes);
  reply.size *= session.runner.call.threads;
  return started ? WHERRY_CALL_OK : static_cast<int32_t>(kOutOfMemory);
}

/// Answers even a driver of another version, and even on a system that lacks an import.
Code load(Argument* arguments) {
  const auto* request = contents<LoadRequest>(arguments[0]);
  auto* reply = contents<Reply>(arguments[2]);
  if (!reply)
    return kBadParameter;
  *reply = {};
  if (!request || request->version != kProtocolVersion) {
    reply->status = kOtherVersion;
    return kSuccess;
  }
  if (missingImport()) {
    reply->status = kCannotLoad;
    runtime::Text(reply->cause).add("its system has no ", missingImport());
    return kSuccess;
  }
  auto* session = static_cast<Session*>(platform::allocatePages(sizeof(Session)));
  if (!session)
    return kNoMemory;
  ClockVote vote;
  reply->voteFailure = vote.failure;
  reply->status = start(*session, *request, arguments[1], *reply);
  if (reply->status == WHERRY_CALL_OK)
    reply->address = reinterpret_cast<uintptr_t>(session);
  else
    unload(*session);
  return kSuccess;
}

/// With no session, it only shows that the domain is alive.
Code unload(Session* session, Argument* arguments) {
  auto* reply = contents<Reply>(arguments[1]);
  if (!reply)
    return kBadParameter;
  if (session)
    unload(*session);
  *reply = {};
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
    session.pointers[tensor] = offset == kInArena ? nullptr
                               : offset & kOnDsp  ? reinterpret_cast<char*>(offset - kOnDsp)
                                                  : (tensor < s.inputs ? inputs : outputs) + offset;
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
  ClockVote vote;
  int32_t status = resumes ? session.runner.resume(request->command == Command::Stop)
                           : begin(session, *request, arguments[1], outputs);
  if (session.copies && status == WHERRY_CALL_OK)
    __builtin_memcpy(outputs.buffer.data, session.copies + session.copiedInputBytes,
                     outputs.buffer.bytes);
  answer(session, status, *reply);
  reply->voteFailure = vote.failure;
  return kSuccess;
}

/// Null if there is no such piece.
const void* find(const Session& session, Piece piece) {
  const Runner& runner = session.runner;
  if (piece.source == kLayerResult)
    return runner.paused() && piece.bytes <= runner.layer.bytes ? runner.layer.data : nullptr;
  void* output =
      piece.source < session.signature.outputs ? runner.call.outputs[piece.source] : nullptr;
  return runner.holds(output, piece.bytes) ? output : nullptr;
}

Code fetch(const Session& session, Argument* arguments) {
  auto* request = static_cast<FetchRequest*>(arguments[0].buffer.data);
  auto* reply = contents<Reply>(arguments[1]);
  auto [to, room] = arguments[2].buffer;
  if (!reply || arguments[0].buffer.bytes < sizeof *request ||
      arguments[0].buffer.bytes != FetchRequest::bytes(request->count))
    return kBadParameter;
  uint64_t offset = 0;
  for (size_t at = 0; at < request->count; ++at) {
    Piece piece = request->pieces()[at];
    const void* data = find(session, piece);
    if ((piece.bytes && !data) || offset + piece.bytes > room)
      return kBadParameter;
    __builtin_memcpy(static_cast<char*>(to) + offset, data, piece.bytes);
    offset += piece.stride();
  }
  *reply = {};
  return kSuccess;
}

Code serveState(Argument* arguments) {
  const auto* request = contents<StateRequest>(arguments[0]);
  auto* reply = contents<Reply>(arguments[2]);
  auto in = arguments[1].buffer, out = arguments[3].buffer;
  if (!request || !reply || in.bytes > request->bytes || out.bytes > request->bytes)
    return kBadParameter;
  void* block = request->address ? reinterpret_cast<void*>(request->address)
                                 : platform::allocatePages(request->bytes);
  *reply = {.status = block ? WHERRY_CALL_OK : static_cast<int32_t>(kOutOfMemory),
            .size = request->bytes,
            .address = reinterpret_cast<uintptr_t>(block)};
  if (request->bytes == 0) {
    platform::freePages(block, 0);
  } else if (block) {
    __builtin_memcpy(block, in.data, in.bytes);
    __builtin_memcpy(out.data, block, out.bytes);
  }
  return kSuccess;
}

Session* sessionOf(const Argument& request) {
  return request.buffer.bytes < sizeof(uint32_t) ? nullptr
                                                 : *static_cast<Session**>(request.buffer.data);
}

Code dispatch(uint32_t scalars, Argument* arguments) {
  auto inSession = [&](auto method) {
    Session* session = sessionOf(arguments[0]);
    return session && session->runner.ready() ? method(*session, arguments) : kBadState;
  };
  switch (scalars) {
  // The handle stands for nothing, and FastRPC does not even say when the last one is closed.
  case kOpen: arguments[2].handle = 1; return kSuccess;
  case kClose: return kSuccess;
  case kLoad: return load(arguments);
  case kUnload: return unload(sessionOf(arguments[0]), arguments);
  case kState: return serveState(arguments);
  case kPlan: return inSession(plan);
  case kRun: return inSession(run);
  case kFetch: return inSession(fetch);
  default: return kUnsupported;
  }
}

} // namespace

[[gnu::visibility("default")]] int invoke(uint64_t handle, uint32_t scalars,
                                          Argument* arguments) asm(WHERRY_DSP_ENTRY);

int invoke(uint64_t, uint32_t scalars, Argument* arguments) {
  Code code = dispatch(scalars, arguments);
  return code == kSuccess ? 0 : static_cast<int>(kFromDsp + code);
}

} // namespace wherry::dsp
