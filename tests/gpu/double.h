// A library that stands between the runtime and the system's Vulkan or OpenCL. It counts calls,
// makes one fail, and has the device pass for another. It hands out OpenCL as Pixel's library does.
//
// A process that cannot reach Double sets DOUBLE_DEVICE, and DOUBLE_FAULT as "CALL SPARED CODE".
// DOUBLE_KERNEL names a file of code that the driver is given in place of a module's own.
// With DOUBLE_TRACE, Vulkan runs nothing. That folder gets each kernel as N.spv, and in `calls` a
// line for each "launch N LAYER GROUPS" that is recorded, and for each "wait".
#pragma once

#include <cstdint>
#include <map>
#include <string>

struct Double {
  /// "card" has memory of its own, "phone" the least that Vulkan guarantees, and "" is the device.
  /// "unkind" is a phone that also computes as unkind.h says, refuses the kernels that it cached,
  /// and shares no memory with the CPU unless it is asked for that which is coherent.
  std::string device;
  /// Unless it is empty, OpenCL's CL_DEVICE_VERSION.
  std::string release;

  /// The call that fails once, with `code`, after `spared` more of it have gone through.
  /// One that returns nothing is left out instead, every time.
  std::string failing;
  long spared = 0;
  int code = 0;

  /// The calls that went through, and those of them that could have failed.
  std::map<std::string, long> calls, fallible;
  /// Of all launches so far.
  uint64_t groups = 0, mostGroups = 0;
  /// The bindings that did not start at a multiple of 256.
  long misaligned = 0;
  /// The buffers that were made of the caller's pages, and the programs that came from a cache.
  long borrowedBuffers = 0, cachedPrograms = 0;
};

Double& theDouble();
