// An instance is a list of these, one for each method, of which the first holds what they share.
//
// Each has two allocations, beside those of any state. One holds it and its tables. The
// other holds the arena and then the outputs; it is made when the shapes are known, and replaced
// only to grow. A module whose sizes depend on data may ask for that in the middle of a run, which
// then starts again.
//
// With a driver, the second is the driver's, and also holds a copy of each input that the caller
// has in the CPU's memory. A GPU's arena is a third.
#pragma once

#include "runtime/drivers/driver.h"
#include "runtime/host.h"
#include "runtime/state.h"
#include "runtime/tensor_check.h"
#include "runtime/thread_pool.h"

namespace wherry::runtime {

/// What is known of one input or output.
struct Slot {
  /// Whether the caller has given it memory, and how much.
  bool given;
  size_t bytes;
  void* data;
  /// If that memory is on a GPU, the buffer and the offset in it.
  wherry_buffer* buffer;
  size_t bufferOffset;
  /// For an output or a copy of an input, its place in the instance's own memory.
  size_t offset;
  /// An output whose shape depends on data, and which a run leaves somewhere in the arena.
  bool late;
  /// One end of a state. The method then uses the state's memory, and not the caller's.
  bool state;
  /// For such an output, the copy that the caller has asked for, and whether runs must renew it.
  Block copy;
  bool watched;
  /// The state no longer holds what this output last was.
  bool outdated;
};

} // namespace wherry::runtime

struct wherry_instance {
  /// First, so that the one context of a wherry_call is both the pool and the instance.
  wherry::runtime::ThreadPool pool;
  wherry_instance *first, *next;
  size_t allocatedBytes;
  wherry::runtime::Host host;
  /// Its method, of the variant that it runs.
  wherry_module* module;
  wherry_call call;
  /// Null for a module that runs on the CPU alone.
  wherry::runtime::Driver* driver;
  /// The variant that it was made for, of which it holds a reference.
  wherry_module* held;
  /// Until the race of drivers/gpu/race.h has been run, the first method has the CPU's variant
  /// here. What ties the instance to its variant, such as a buffer or an observer, calls that off.
  wherry_module* rival;
  wherry::runtime::Driver* idleDriver;

  // Inputs, then outputs, in the order of the module's own tables.
  wherry::runtime::Slot* slots;
  void** pointers;
  int64_t* dims;
  int64_t* boundDims;
  /// The first method's, which all share.
  wherry::runtime::State* states;

  char* memory;
  size_t memoryBytes;
  /// Of the arena, where that is no part of `memory`.
  size_t apartBytes;
  /// The most that runs have asked for.
  size_t leastArenaBytes;

  /// The outputs' shapes and the memory suit the inputs' shapes.
  bool planned;
  /// So do the bound outputs, and all pointers are in place.
  bool prepared;
  /// A run has succeeded since it was last prepared.
  bool ran;

  wherry_observer observer;
  void* observerContext;
  /// During a run, where a driver that fails on the observer's behalf says so.
  wherry::runtime::Report* report;
  wherry_status observerStatus;
  /// Any thread may set it.
  uint32_t cancelled;
};

namespace wherry::runtime {

inline DimList shapeIn(const int64_t* table, const wherry_module& module, size_t tensor) {
  return {table + module.firstDim(tensor), static_cast<size_t>(module.tensors[tensor].ndim)};
}

wherry_status checkIndex(size_t index, size_t count, const char* role, Report& report);

wherry_status prepareInstance(wherry_instance& instance, Report& report);
/// All of a run but commitStates(). Unless `nanoseconds` is null, it gives the time that computing
/// took, with the copies to a device and back.
wherry_status runUncommitted(wherry_instance& instance, uint64_t* nanoseconds, Report& report);

// The steps of a run that concern state, in order. They are in instance_state.cpp.

/// Gives its shape to each input that the instance feeds.
wherry_status shapeStates(wherry_instance& instance, Report& report);
/// Once the run is planned, gives each end its memory.
wherry_status placeStates(wherry_instance& instance, Report& report);
wherry_status fillStates(wherry_instance& instance, Report& report);
/// After a run that succeeded.
wherry_status commitStates(wherry_instance& instance, Report& report);

/// The elements of an output that is state, dense and in the CPU's memory.
wherry_status copyOutState(wherry_instance& instance, size_t tensor, void*& data, Report& report);
void openStates(wherry_instance& instance);
void closeStates(wherry_instance& instance);

} // namespace wherry::runtime
