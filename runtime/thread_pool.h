// The parallel loop that modules call, hundreds of times in a run of a few milliseconds.
//
// A loop's tasks are cut into one contiguous share a worker. The cut depends only on their number,
// so a worker tends to meet the rows that it wrote in the layer before, still in its own cache. The
// caller is worker 0. Each worker takes its share from the front in shrinking chunks, and then
// takes chunks from the back of the others'.
//
// A share is one cache line, which its owner spins on. It holds the loop and one word that says
// what is left, so starting a loop moves one line to each worker. A thread reads the loop only
// after it has claimed a chunk, when the loop cannot end. So the caller waits for tasks and never
// for threads, and a worker that is asleep, slow or without a core delays nobody unless it holds a
// chunk.
#pragma once

#include "runtime/platform/platform.h"

#include <wherry/abi.h>

namespace wherry::runtime {

/// All zeros is a stopped pool. A started one must stay where it is.
class ThreadPool {
public:
  /// Twice the usual cache line, since many CPUs fetch lines in pairs.
  static constexpr size_t kApart = 128;

  /// Runs a loop's workers on threads that are not ours, as wherry_instance_options::parallel.
  struct Lender {
    void (*parallel)(void* context, void (*work)(void* job, size_t worker), void* job,
                     size_t workers);
    void* context;
  };

  /// Long enough to bridge a layer that runs on one thread, or the gap between two runs in a loop.
  static constexpr uint64_t kSpinNanoseconds = 1000000;

  /// `threads` counts the caller. False, with the pool stopped, if the system has too few. The
  /// others keep to `cores`, unless that is 0. With a lender, it starts none.
  bool start(size_t threads, uint64_t cores = 0, uint64_t spinNanoseconds = kSpinNanoseconds,
             Lender lender = {});
  void stop();

  /// For wherry_call::parallel_for, with the pool as `context`. One loop at a time.
  static void parallelFor(void* context, wherry_task task, void* frame, size_t count) {
    static_cast<ThreadPool*>(context)->run(task, frame, count);
  }

private:
  struct Share;

  void run(wherry_task task, void* frame, size_t count);
  uint32_t drain(Share& share, size_t worker);
  bool work(size_t worker);
  bool finish(uint32_t units);
  void awaitUnits();
  bool awaitShare(const Share& share);

  Share* shares_ = nullptr;
  size_t threads_ = 0;
  size_t started_ = 0;
  uint64_t cores_ = 0;
  uint64_t spinNanoseconds_ = 0;
  Lender lender_ = {};
  uint32_t state_ = 0;
  alignas(kApart) uint32_t unfinished_ = 0;
};

} // namespace wherry::runtime
