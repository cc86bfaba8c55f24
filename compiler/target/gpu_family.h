// What a GPU's design means for its kernels. A device reports what it can do; its family says what
// is quick there, and what not to trust. Schedules read these figures, and never ask for a name.
#pragma once

#include "compiler/target/gpu.h"

#include <span>

namespace wherry {

enum class GpuFamily : uint8_t { AnyPhone, Adreno, Mali, PowerVr, V3d, Discrete };

struct GpuTraits {
  /// The word of a target that names it.
  const char* name = "";
  /// The invocations in a group that suit it best.
  int64_t group = 64;
  /// A launch of fewer invocations leaves some of it idle.
  int64_t fullLaunch = 8192;
  /// The largest tile of a product that leaves it enough registers: rows, and vectors of columns.
  int64_t tileRows = 4, tileVectors = 1;
  /// The time of a vector's load, and of a byte that a group brings into its cache, in
  /// multiply-adds.
  double loadCost = 8, byteCost = 2;
  /// Whether shared memory is quicker than its cache, so that tiles are worth staging there.
  bool stages = false;
  /// Winograd's method pays from so many channels, in and out, and pixels. With 0 it never does.
  int64_t winogradChannels = 64, winogradPixels = 512;
  /// Features that are used if the device has them. The others are slower, or give wrong results.
  bool images = false, subgroups = true, matrices = true;
};

/// In the order of GpuFamily.
std::span<const GpuTraits> gpuFamilies();
/// Those of its family, or of a software driver.
GpuTraits traitsOf(const Gpu& gpu);

} // namespace wherry
