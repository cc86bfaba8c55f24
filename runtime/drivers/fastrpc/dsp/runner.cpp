#include "runtime/drivers/fastrpc/dsp/runner.h"

#include "runtime/bytes.h"
#include "runtime/drivers/fastrpc/dsp/system.h"

namespace wherry::dsp {
namespace {

/// For our own frames below a module's, and the system's calls from them.
constexpr size_t kOwnStackBytes = 8 << 10;

// A thread holds a vector unit only while it computes. One that waited with a unit in hand could
// starve the very thread that it waits for, since other programs take units too.
bool takeUnit() { return !lockVectors || !unlockVectors || lockVectors(kVectorsOf128Bytes) == 0; }

void returnUnit() {
  if (lockVectors && unlockVectors)
    unlockVectors();
}

size_t unitCount() {
  size_t units = vectorUnits ? vectorUnits() >> 8 & 0xFF : 0;
  return units ? units : 1;
}

} // namespace

bool Runner::start(Entries entries, size_t threads, size_t stackBytes) {
  entries_ = entries;
  call.threads = threads && threads < unitCount() ? threads : unitCount();
  call.context = this;
  call.parallel_for = parallelFor;
  setThreadStack(runtime::roundUp(stackBytes + kOwnStackBytes, fastrpc::kTensorAlign));
  auto body = [](void* self) -> void* {
    static_cast<Runner*>(self)->serve();
    return nullptr;
  };
  return pool_.start(call.threads) && platform::startThread(thread_, body, this);
}

void Runner::stop() {
  if (paused())
    resume(/*stops=*/true);
  if (thread_) {
    order_ = Order::Exit;
    pass(kRunner);
    platform::joinThread(thread_);
  }
  pool_.stop();
  platform::freePages(call.arena, arenaBytes_);
}

int32_t Runner::plan() { return give(Order::Plan); }

int32_t Runner::run(bool observed) {
  call.after_layer = observed ? afterLayer : nullptr;
  return give(Order::Run);
}

int32_t Runner::resume(bool stops) { return give(stops ? Order::Stop : Order::Continue); }

bool Runner::holds(const void* data, size_t bytes) const {
  runtime::Bytes arena = {static_cast<const char*>(call.arena), arenaBytes_};
  return arena.holds(reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(call.arena),
                     bytes);
}

int32_t Runner::give(Order order) {
  order_ = order;
  pass(kRunner);
  await(kCaller);
  return status_;
}

void Runner::pass(Turn turn) {
  __atomic_store_n(&turn_, turn, __ATOMIC_RELEASE);
  platform::wakeAll(&turn_);
}

void Runner::await(Turn turn) {
  while (__atomic_load_n(&turn_, __ATOMIC_ACQUIRE) != turn)
    platform::waitWhileEqual(&turn_, turn == kCaller ? kRunner : kCaller);
}

void Runner::serve() {
  for (await(kRunner); order_ != Order::Exit; await(kRunner)) {
    takeUnitOrQuit();
    status_ = execute();
    returnUnit();
    pass(kCaller);
  }
}

/// A module cannot be told to stop between two loops, and must not go on with no unit or with a
/// loop half done. It holds nothing but its stack, so its thread ends where it stands, once scalar
/// code has put back what the run has overwritten of its states.
void Runner::takeUnitOrQuit() {
  if (!__atomic_load_n(&starved_, __ATOMIC_RELAXED) && takeUnit())
    return;
  if (inModule_ && entries_.undo)
    entries_.undo(&call);
  status_ = fastrpc::kNoVectorUnit;
  pass(kCaller);
  exitThread(0);
}

/// Planning takes microseconds, so every run does it, and none depends on an earlier call.
int32_t Runner::execute() {
  bool runs = order_ == Order::Run;
  call.error = nullptr;
  if (int32_t status = entries_.plan(&call))
    return status;
  for (size_t needed = call.arena_bytes;;) {
    if (!reserveArena(needed))
      return fastrpc::kOutOfMemory;
    inModule_ = runs;
    int32_t status = runs ? entries_.run(&call) : WHERRY_CALL_OK;
    inModule_ = false;
    if (status != WHERRY_CALL_NEEDS_ARENA)
      return status;
    needed = call.arena_bytes <= PTRDIFF_MAX / 2 ? 2 * call.arena_bytes : call.arena_bytes;
  }
}

bool Runner::reserveArena(size_t bytes) {
  if (!call.arena || bytes > arenaBytes_) {
    platform::freePages(call.arena, arenaBytes_);
    call.arena = platform::allocatePages(bytes);
    arenaBytes_ = call.arena ? bytes : 0;
  }
  call.arena_bytes = call.arena ? arenaBytes_ : bytes;
  return call.arena;
}

void Runner::parallelFor(void* self, wherry_task task, void* frame, size_t count) {
  auto& runner = *static_cast<Runner*>(self);
  struct Loop {
    wherry_task task;
    void* frame;
    bool* starved;
  } loop = {task, frame, &runner.starved_};
  auto withUnit = [](void* opaque, size_t begin, size_t end, size_t worker) {
    auto* inner = static_cast<Loop*>(opaque);
    if (!takeUnit())
      return __atomic_store_n(inner->starved, true, __ATOMIC_RELAXED);
    inner->task(inner->frame, begin, end, worker);
    returnUnit();
  };
  returnUnit();
  runtime::ThreadPool::parallelFor(&runner.pool_, withUnit, &loop, count);
  runner.takeUnitOrQuit();
}

int32_t Runner::afterLayer(void* self, size_t number, const void* data, size_t bytes) {
  auto& runner = *static_cast<Runner*>(self);
  runner.layer = {number, data, bytes};
  runner.status_ = fastrpc::kAfterLayer;
  returnUnit();
  runner.pass(kCaller);
  runner.await(kRunner);
  runner.takeUnitOrQuit();
  return runner.order_ == Order::Stop;
}

} // namespace wherry::dsp
