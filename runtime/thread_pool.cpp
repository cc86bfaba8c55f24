#include "runtime/thread_pool.h"

#include "runtime/divide.h"
#include "runtime/platform/cpu.h"

namespace wherry::runtime {
namespace {

/// A share is claimed in at most this many units, each a run of tasks.
constexpr uint32_t kMostUnits = 32;

constexpr uint32_t kSpinsBetweenYields = 512;

enum PoolState : uint32_t { kAllAwake, kSomeAsleep, kStopping };

/// In the count of unfinished units, says that the caller sleeps until it is zero.
constexpr uint32_t kCallerAsleep = 1u << 31;

/// Units [front, back) of a share, in one word.
struct UnitRange {
  uint32_t front, back;

  static UnitRange unpack(uint32_t word) { return {word & 0xFFFF, word >> 16}; }
  uint32_t pack() const { return front | back << 16; }
  uint32_t size() const { return back - front; }
};

/// Takes a third of what is left: few claims in all, and small ones at the end to even out the
/// load.
UnitRange claim(uint32_t& left, bool fromFront) {
  uint32_t word = __atomic_load_n(&left, __ATOMIC_RELAXED);
  for (;;) {
    UnitRange rest = UnitRange::unpack(word), taken = rest;
    uint32_t units = (rest.size() + 2) / 3;
    if (!units)
      return {};
    if (fromFront)
      rest.front = taken.back = rest.front + units;
    else
      rest.back = taken.front = rest.back - units;
    if (__atomic_compare_exchange_n(&left, &word, rest.pack(), true, __ATOMIC_ACQUIRE,
                                    __ATOMIC_RELAXED))
      return taken;
  }
}

/// False if `ready` is still false when it is time to sleep. Yielding now and then keeps spinning
/// cheap when there are more threads than cores.
template <typename Condition>
bool spinUntil(uint64_t nanoseconds, Condition ready) {
  if (!nanoseconds)
    return ready();
  for (uint64_t deadline = 0;;) {
    for (uint32_t spin = 0; spin < kSpinsBetweenYields; ++spin) {
      if (ready())
        return true;
      platform::relax();
    }
    uint64_t now = platform::nanoseconds();
    if (!deadline)
      deadline = now + nanoseconds;
    if (now >= deadline)
      return false;
    platform::yield();
  }
}

} // namespace

struct alignas(ThreadPool::kApart) ThreadPool::Share {
  uint32_t left;
  wherry_task task;
  void* frame;
  size_t begin;
  size_t length;

  ThreadPool* pool;
  platform::Thread thread;

  bool hasWork() const {
    return UnitRange::unpack(__atomic_load_n(&left, __ATOMIC_RELAXED)).size();
  }

  size_t firstTaskOf(uint32_t unit) const {
    if (length <= kMostUnits)
      return begin + unit;
    return begin + length / kMostUnits * unit + length % kMostUnits * unit / kMostUnits;
  }
};

bool ThreadPool::start(size_t threads, uint64_t cores, uint64_t spinNanoseconds, Lender lender) {
  cores_ = cores;
  spinNanoseconds_ = spinNanoseconds;
  lender_ = lender;
  threads_ = threads;
  state_ = kAllAwake;
  if (threads <= 1)
    return true;
  shares_ = static_cast<Share*>(platform::allocatePages(threads * sizeof(Share)));
  if (lender.parallel)
    return shares_;
  auto body = [](void* argument) -> void* {
    auto* share = static_cast<Share*>(argument);
    ThreadPool& pool = *share->pool;
    if (pool.cores_)
      platform::setAffinity(pool.cores_);
    while (pool.awaitShare(*share))
      pool.work(share - pool.shares_);
    return nullptr;
  };
  for (started_ = 1; started_ < threads; ++started_) {
    if (shares_)
      shares_[started_].pool = this;
    if (!shares_ || !platform::startThread(shares_[started_].thread, body, shares_ + started_)) {
      stop();
      return false;
    }
  }
  return true;
}

void ThreadPool::stop() {
  if (shares_) {
    __atomic_store_n(&state_, kStopping, __ATOMIC_SEQ_CST);
    platform::wakeAll(&state_);
    for (size_t worker = 1; worker < started_; ++worker)
      platform::joinThread(shares_[worker].thread);
    platform::freePages(shares_, threads_ * sizeof(Share));
  }
  shares_ = nullptr;
  threads_ = started_ = 0;
}

void ThreadPool::run(wherry_task task, void* frame, size_t count) {
  if (count <= 1 || threads_ <= 1) {
    if (count)
      task(frame, 0, count, 0);
    return;
  }
  auto [least, longer] = divide(count, threads_);
  uint32_t units = least >= kMostUnits ? kMostUnits * threads_ : count;
  __atomic_store_n(&unfinished_, units, __ATOMIC_RELAXED);
  for (size_t worker = 0, begin = 0; worker < threads_ && begin < count; ++worker) {
    Share& share = shares_[worker];
    size_t length = least + (worker < longer);
    share.task = task;
    share.frame = frame;
    share.begin = begin;
    share.length = length;
    UnitRange all = {0, static_cast<uint32_t>(length < kMostUnits ? length : kMostUnits)};
    __atomic_store_n(&share.left, all.pack(), __ATOMIC_RELEASE);
    begin += length;
  }
  if (lender_.parallel) {
    auto borrowed = [](void* pool, size_t worker) { static_cast<ThreadPool*>(pool)->work(worker); };
    lender_.parallel(lender_.context, borrowed, this, count < threads_ ? count : threads_);
    return;
  }
  // No fence: a worker that is just falling asleep may miss this loop, and the next one wakes it.
  if (__atomic_load_n(&state_, __ATOMIC_RELAXED) == kSomeAsleep) {
    __atomic_store_n(&state_, kAllAwake, __ATOMIC_SEQ_CST);
    platform::wakeAll(&state_);
  }
  if (!work(0))
    awaitUnits();
}

/// Runs chunks of a share until it has none, and says how many units those were.
uint32_t ThreadPool::drain(Share& share, size_t worker) {
  uint32_t done = 0;
  for (;;) {
    UnitRange chunk = claim(share.left, &share == shares_ + worker);
    if (!chunk.size())
      return done;
    share.task(share.frame, share.firstTaskOf(chunk.front), share.firstTaskOf(chunk.back), worker);
    done += chunk.size();
  }
}

/// True if this worker ended the loop, and so need look at no other share.
bool ThreadPool::work(size_t worker) {
  for (size_t step = 0, victim = worker; step < threads_; ++step) {
    if (uint32_t units = drain(shares_[victim], worker); units && finish(units))
      return true;
    victim = victim + 1 == threads_ ? 0 : victim + 1;
  }
  return false;
}

/// True if those were the last units.
bool ThreadPool::finish(uint32_t units) {
  uint32_t left = __atomic_sub_fetch(&unfinished_, units, __ATOMIC_ACQ_REL);
  if (left == kCallerAsleep)
    platform::wakeAll(&unfinished_);
  return (left & ~kCallerAsleep) == 0;
}

void ThreadPool::awaitUnits() {
  if (spinUntil(spinNanoseconds_,
                [&] { return __atomic_load_n(&unfinished_, __ATOMIC_ACQUIRE) == 0; }))
    return;
  uint32_t seen = __atomic_or_fetch(&unfinished_, kCallerAsleep, __ATOMIC_ACQUIRE);
  for (; seen != kCallerAsleep; seen = __atomic_load_n(&unfinished_, __ATOMIC_ACQUIRE))
    platform::waitWhileEqual(&unfinished_, seen);
}

/// False when the pool stops.
bool ThreadPool::awaitShare(const Share& share) {
  auto stopping = [&] { return __atomic_load_n(&state_, __ATOMIC_RELAXED) == kStopping; };
  while (!spinUntil(spinNanoseconds_, [&] { return share.hasWork() || stopping(); })) {
    uint32_t awake = kAllAwake;
    __atomic_compare_exchange_n(&state_, &awake, kSomeAsleep, false, __ATOMIC_SEQ_CST,
                                __ATOMIC_SEQ_CST);
    if (!share.hasWork())
      platform::waitWhileEqual(&state_, kSomeAsleep);
  }
  return !stopping();
}

} // namespace wherry::runtime
