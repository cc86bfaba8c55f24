// The value of a target's `gpu=`: an API, and what the device has beyond the least that Vulkan
// guarantees, as in `vulkan+discrete+int64+group:1024`. The runtime spells its devices the same
// way.
#pragma once

#include <cstdint>
#include <string>

namespace wherry {

/// What all devices of an API can do. Schedules ask this, and never which API it is.
struct GpuCapabilities {
  int widestVector;
  bool alignsVectors;  ///< In memory, to their own size and not just to an element's.
  bool limitsBindings; ///< To Gpu::range of their buffer.
  /// A software driver gives each lane of the CPU an invocation, so every load is a gather.
  bool gathersInSoftware;
  /// Of all the loops of one invocation, which cannot be split for a watchdog's sake.
  int64_t mostRounds;
};

/// Whose design a GPU is. The first is any phone's.
enum class GpuFamily : uint8_t;

struct Gpu {
  enum Api { Vulkan, OpenCl } api = Vulkan;
  GpuFamily family{};
  /// A CPU that plays a GPU: it has no shared memory to speak of, and spills registers cheaply.
  bool software = false;
  /// A card with memory of its own, where tiles are worth staging in shared memory.
  bool discrete = false;
  bool int64 = false;
  bool float16 = false; ///< Arithmetic, and not only storage.
  bool dot = false;     ///< Of four bytes by four.
  /// The most texels in an image of one row, which lies over the weights, or 0 to use none.
  int64_t images = 0;
  /// The invocations in a subgroup, or 0 to use none of its operations.
  int64_t subgroup = 0;
  /// The side of a cooperative matrix, or 0 to use none.
  int64_t matrix = 0;
  int64_t groupSize = 128;
  int64_t sharedBytes = 16 << 10;
  int64_t buffers = 4;
  /// The most bytes in one binding.
  int64_t range = 128 << 20;
  /// The floats in one of a software device's registers.
  int64_t lanes = 4;

  GpuCapabilities can() const;
  bool loadsAreSlow() const { return software && can().gathersInSoftware; }
  const char* apiName() const { return api == Vulkan ? "vulkan" : "opencl"; }
  /// What parseGpu reads back.
  std::string text() const;
};

Gpu parseGpu(std::string_view text);

} // namespace wherry
