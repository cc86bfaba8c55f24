// An instance has two allocations, beside those of any state. One holds it and its tables. The
// other holds the arena and then the outputs; it is made when the shapes are known, and replaced
// only to grow. A module whose sizes depend on data may ask for that in the middle of a run, which
// then starts again.
//
// With a driver, the second is the driver's, and also holds a copy of each input that the caller
// has in the CPU's memory.
#pragma once

#include "runtime/drivers/driver.h"
#include "runtime/host.h"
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
};

/// Where the instance keeps the value of one state.
struct Kept {
  int64_t dims[WHERRY_MAX_RANK];
  char* memory;
  size_t capacity;
  /// It holds the result of a run, and not the first value.
  bool fed;
  /// The caller has set that input.
  bool takenOver;
};

} // namespace wherry::runtime

struct wherry_instance {
  /// First, so that the one context of a wherry_call is both the pool and the instance.
  wherry::runtime::ThreadPool pool;
  size_t allocatedBytes;
  wherry::runtime::Host host;
  /// The variant that it runs.
  wherry_module* module;
  wherry_call call;
  /// Null for a module that runs on the CPU alone.
  wherry::runtime::Driver* driver;

  // Inputs, then outputs, in the order of the module's own tables.
  wherry::runtime::Slot* slots;
  void** pointers;
  int64_t* dims;
  int64_t* boundDims;
  /// One for each of the module's states.
  wherry::runtime::Kept* kept;

  char* memory;
  size_t memoryBytes;
  /// The most that runs have asked for.
  size_t leastArenaBytes;

  /// The outputs' shapes and the memory suit the inputs' shapes.
  bool planned;
  /// So do the bound outputs, and all pointers are in place.
  bool prepared;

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

/// Checks a tensor, and records where it is and, in `table`, its shape.
wherry_status adopt(wherry_instance& instance, size_t tensor, const DLTensor& given, int64_t* table,
                    Report& report);

// State, which is in state.cpp.

/// Before a run, sets each input that the instance feeds.
wherry_status feedStates(wherry_instance& instance, Report& report);
/// After a run that succeeded, keeps the outputs that are state.
wherry_status keepStates(wherry_instance& instance, Report& report);

} // namespace wherry::runtime
