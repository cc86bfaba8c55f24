// A library that stands between the runtime and the system's Vulkan or OpenCL. It counts calls,
// makes one fail, and has the device pass for another. It hands out OpenCL as Pixel's library does.
//
// A process that cannot reach Double sets DOUBLE_DEVICE, and DOUBLE_FAULT as "CALL SPARED CODE".
#pragma once

#include <cstdint>
#include <map>
#include <string>

struct Double {
  /// "card" has memory of its own, "phone" the least that Vulkan guarantees, and "" is the device.
  std::string device;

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
