// A library that stands between the runtime and the system's Vulkan or OpenCL. It counts calls,
// makes one fail, and has the device pass for another. It hands out OpenCL as Pixel's library does.
//
// A process that cannot reach Double sets DOUBLE_DEVICE, DOUBLE_FAULT as "CALL SPARED CODE", and
// DOUBLE_IDENTITY as "VENDOR MINOR NAME".
// DOUBLE_KERNEL names a file of code that the driver is given in place of a module's own.
// With DOUBLE_TRACE, Vulkan runs nothing. That folder gets each kernel as N.spv, and in `calls` a
// line for each "launch N LAYER GROUPS" that is recorded, and for each "wait". The file `pinned`
// lists the kernels whose subgroups' size is not left to the driver.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

struct Double {
  /// "card" has memory of its own, "apu" a small heap of the system's, "phone" the least that
  /// Vulkan guarantees, and "" is the device. "unkind" is a phone that also computes as unkind.h
  /// says, refuses the kernels that it cached, and starts no work until it is waited for.
  /// double_memory.h gives their memory.
  std::string device;
  /// Unless `name` is empty, it is an integrated GPU of Vulkan 1.`minor` with the real one's
  /// features.
  uint32_t vendor = 0, minor = 0;
  std::string name;
  /// Unless it is empty, OpenCL's CL_DEVICE_VERSION.
  std::string release;

  /// The call that fails once, with `code`, after `spared` more of it have gone through.
  /// One that returns nothing is left out instead, every time.
  std::string failing;
  long spared = 0;
  int code = 0;
  /// After so many more submissions, the device hangs: later ones never run, and a wait finds it
  /// lost.
  long healthy = -1;

  /// The calls that went through, and those of them that could have failed.
  std::map<std::string, long> calls, fallible;
  /// Of all launches so far.
  uint64_t groups = 0, mostGroups = 0;
  /// The bindings that did not start at a multiple of 256.
  long misaligned = 0;
  /// The calls that blocked on the device, and the programs that came from a cache.
  long waits = 0, cachedPrograms = 0;
  /// Those that the last Vulkan device was opened with.
  std::vector<std::string> extensions;

  bool passesFor(std::string_view kind) const {
    return device == kind || (kind == "phone" && device == "unkind");
  }
};

Double& theDouble();

/// Whether an address lies in a mapping of Vulkan memory that the CPU does not cache.
bool isUncached(const void* address);
