// What an instance asks of an accelerator. A driver opens the system's library at run time, so the
// runtime links against none, and works where there is none.
//
// An instance with a driver keeps its outputs and a copy of its inputs in one block that the driver
// gives it, and its arena there or in another. Every address in a wherry_call is one that the CPU
// can use. Where the device has a copy of its own, publish() and fetch() keep the two alike.
#pragma once

#include "runtime/module.h"
#include "runtime/platform/platform.h"
#include "runtime/state.h"

namespace wherry::runtime {

/// Serves one instance, and stands in for its module's entry points.
class Driver {
public:
  /// Frees all that it holds, and itself.
  virtual void close() = 0;

  /// Gives a block that is aligned to WHERRY_ARENA_ALIGN, and frees the one before, even if it
  /// fails.
  virtual wherry_status reserve(size_t bytes, char*& memory, Report& report) = 0;

  /// If so, the arena is no part of that block, and reserveArena() gives it one of at least so many
  /// bytes.
  virtual bool keepsArenaApart() const { return false; }
  virtual wherry_status reserveArena(size_t, void*&, Report&) { return WHERRY_OK; }

  /// Does now what could show that the device cannot run the module, and would else wait for
  /// plan().
  virtual wherry_status load(Report&) { return WHERRY_OK; }

  /// As wherry_plan and wherry_run, whose status goes to `result`. They fail if the device does. A
  /// run that succeeds may go on until finish().
  virtual wherry_status plan(wherry_call& call, int32_t& result, Report& report) = 0;
  virtual wherry_status run(wherry_call& call, int32_t& result, Report& report) = 0;

  /// The CPU has written these bytes.
  virtual wherry_status publish(const void*, size_t, Report&) { return WHERRY_OK; }
  /// The CPU will read these bytes after finish().
  virtual wherry_status fetch(const void*, size_t, Report&) { return WHERRY_OK; }
  /// Waits for the device, as run() and fetch() do if they fail.
  virtual wherry_status finish(Report&) { return WHERRY_OK; }

  wherry_status fetchNow(const void* data, size_t bytes, Report& report) {
    WHERRY_TRY(fetch(data, bytes, report));
    return finish(report);
  }

  /// As StateMemory's, on the device. A block serves every method of the instance, whose calls
  /// pass its `data`.
  virtual wherry_status allocateState(Block& block, Report& report) = 0;
  virtual void releaseState(const Block& block) = 0;
  virtual wherry_status transferState(const Block& block, size_t bytes, bool toDevice,
                                      Report& report) = 0;

  /// Has later runs add each layer's time to an array. False if it cannot.
  virtual bool timeLayers(uint64_t*) { return false; }

  /// For WHERRY_GPU_IF_FASTER, as gpu/race.h's functions. Either may close this driver.
  virtual void planRace(wherry_instance&) {}
  virtual wherry_status runRace(wherry_instance&, Report&) { return WHERRY_OK; }

  /// Memory in which the caller keeps a tensor on the device.
  virtual wherry_status allocate(size_t, wherry_buffer*&, Report& report) {
    return report.fail(WHERRY_ERROR_ARGUMENT, report.subject, " is not for a GPU");
  }
  /// The CPU's address for a tensor of so many bytes in such memory. Null if it lies elsewhere.
  virtual void* locate(const DLTensor&, size_t) { return nullptr; }
};

/// How many bytes to take for a block that had `before` and now needs more. What depends on a
/// state's length would otherwise move at every step.
inline uint64_t roomToGrow(const wherry_module& module, uint64_t before, uint64_t needed) {
  uint64_t more = before * 3 / 2;
  return module.stateCount() && needed < more && more <= INT32_MAX / 2 ? more : needed;
}

bool needsDriver(const wherry_module& module);

/// Whether a failure to load or open a variant is one that another variant might not have.
inline bool meansNoSuchDevice(wherry_status status) {
  return status == WHERRY_ERROR_INCOMPATIBLE || status == WHERRY_ERROR_NO_DEVICE ||
         status == WHERRY_ERROR_DEVICE || status == WHERRY_ERROR_DEVICE_LOST;
}

/// Leaves `driver` null for a module that needs none.
wherry_status openDriver(wherry_module& module, const wherry_instance_options& options,
                         Driver*& driver, Report& report);

/// Where to construct an object, for want of <new>.
struct Storage {
  void* memory;
};

} // namespace wherry::runtime

inline void* operator new(size_t, wherry::runtime::Storage storage) noexcept {
  return storage.memory;
}

namespace wherry::runtime {

/// An object in zeroed pages of its own, or null. Its destructor is never run.
template <typename T, typename... Arguments>
T* create(Arguments&&... arguments) {
  return new (Storage{platform::allocatePages(sizeof(T))}) T(arguments...);
}

template <typename T>
void destroy(T* object) {
  platform::freePages(object, sizeof(T));
}

} // namespace wherry::runtime
