// The value of a target's `gpu=`: an API, and what the device has beyond the least that Vulkan
// guarantees, as in `vulkan+discrete+int64+group:1024`. The runtime spells its devices the same
// way.
#pragma once

#include "compiler/target/target.h"

#include <cstdint>
#include <optional>

namespace wherry {

struct Gpu {
  enum Api { Vulkan, OpenCl } api = Vulkan;
  /// A CPU that plays a GPU: it has no shared memory to speak of, and spills registers cheaply.
  bool software = false;
  /// A card with memory of its own, where tiles are worth staging in shared memory.
  bool discrete = false;
  bool int64 = false;
  int64_t groupSize = 128;
  int64_t sharedBytes = 16 << 10;
  int64_t buffers = 4;
  /// The most bytes in one binding.
  int64_t range = 128 << 20;
  /// The floats in one of a software device's registers.
  int64_t lanes = 4;

  const char* apiName() const { return api == Vulkan ? "vulkan" : "opencl"; }
  /// What parseGpu reads back.
  std::string text() const;
};

Gpu parseGpu(std::string_view text);

/// Nothing for a target that has no `gpu=`.
std::optional<Gpu> gpuOf(const Target& target);

} // namespace wherry
