// Runs a module on threads of our own. FastRPC's thread has 16 KiB of stack, and only the first
// user of the DSP in a process can ask for more, so that thread only hands over and waits. This
// also lets a run pause after a layer while the call returns to the CPU.
#pragma once

#include "runtime/drivers/fastrpc/dsp/models.h"
#include "runtime/thread_pool.h"

namespace wherry::dsp {

/// All zeros is a stopped runner. A started one must stay where it is.
class Runner {
public:
  /// Needs the lock on `loading`. False if there is no room for the threads.
  bool start(Entries entries, size_t threads, size_t stackBytes);
  void stop();
  /// Whether it takes orders, which it stops doing after kNoVectorUnit.
  bool ready() const { return thread_ && status_ != fastrpc::kNoVectorUnit; }

  /// Each returns a value for Reply::status. `call` must have its tensors and their sizes.
  int32_t plan();
  int32_t run(bool observed);
  /// After kAfterLayer.
  int32_t resume(bool stops);
  bool paused() const { return status_ == fastrpc::kAfterLayer; }

  /// Whether these bytes lie in the arena.
  bool holds(const void* data, size_t bytes) const;

  wherry_call call;

  /// While it is paused.
  struct Layer {
    size_t number;
    const void* data;
    size_t bytes;
  } layer;

private:
  enum Turn : uint32_t { kCaller, kRunner };
  enum class Order { Plan, Run, Continue, Stop, Exit };

  int32_t give(Order order);
  void pass(Turn turn);
  void await(Turn turn);
  void serve();
  int32_t execute();
  bool reserveArena(size_t bytes);
  void takeUnitOrQuit();

  static void parallelFor(void* self, wherry_task task, void* frame, size_t count);
  static int32_t afterLayer(void* self, size_t number, const void* data, size_t bytes);

  runtime::ThreadPool pool_;
  Entries entries_;
  platform::Thread thread_;
  size_t arenaBytes_;
  uint32_t turn_;
  Order order_;
  int32_t status_;
  /// Some thread was refused a vector unit, and has left its work undone.
  bool starved_;
  bool inModule_;
};

} // namespace wherry::dsp
