// No real GPU has timed these rows. Each says where its figures come from, and the rest are
// estimates, which `wherry tune` corrects. "LiteRT" is its GPU delegate's conv_generic.cc for tiles
// and groups, and IsRecommendedForWinograd4x4To6x6 for Winograd's method.
#include "compiler/target/gpu_family.h"

namespace wherry {
namespace {

constexpr GpuTraits kFamilies[] = {
    // Any phone may be a Mali, which has the fewest registers. It uses what its target names.
    {.images = true},
    // LiteRT: up to 32 outputs an invocation, weights in textures, and Winograd from 128 channels
    // and 128 tiles of 16 pixels. Subgroup shuffles give garbage on several drivers (ncnn's issue
    // 6778), and cooperative matrices need workarounds (its pull request 6972).
    {.name = "adreno",
     .group = 128,
     .tileVectors = 2,
     .winogradChannels = 128,
     .winogradPixels = 2048,
     .images = true,
     .subgroups = false,
     .matrices = false},
    // Arm's OpenCL guide for Bifrost and Valhall: a thread has 64 registers, and shared memory is
    // main memory. LiteRT: up to 16 outputs in float32, and Winograd from 64 channels and 32 tiles.
    {.name = "mali"},
    // Imagination's compute recommendations: threads run in tasks of 32. LiteRT: groups of 32, up
    // to 32 outputs, and weights that go through shared memory.
    {.name = "powervr", .group = 32, .tileVectors = 2, .stages = true},
    // The Raspberry Pi's. Mesa's v3d_limits.h and vir_register_allocate.c: threads of 16 lanes,
    // which share 64 registers.
    {.name = "v3d", .fullLaunch = 1024, .loadCost = 16, .winogradChannels = 0},
    // CUTLASS's default for float32 without tensor cores: 256 threads make a block of 128 by 128,
    // from shared memory, while the next part of the depth is on its way.
    {.name = "discrete",
     .group = 256,
     .fullLaunch = 32768,
     .tileRows = 8,
     .tileVectors = 2,
     .loadCost = 16,
     .byteCost = 4,
     .stages = true},
};

} // namespace

std::span<const GpuTraits> gpuFamilies() { return kFamilies; }

GpuTraits traitsOf(const Gpu& gpu) {
  if (!gpu.software)
    return kFamilies[static_cast<int>(gpu.family)];
  // These two were timed, on lavapipe and PoCL.
  GpuTraits traits{.fullLaunch = 1, .byteCost = 0.05, .winogradChannels = 0};
  if (gpu.loadsAreSlow()) {
    // A load costs as much as dozens of multiplications there, and a spilt register little.
    traits.group = traits.tileRows = 8;
    traits.tileVectors = 4;
    traits.loadCost = 32;
    traits.winogradChannels = 32;
    traits.winogradPixels = 128;
  } else {
    // One invocation fills a core's vector registers.
    traits.group = 1;
    traits.tileRows = 6;
    traits.tileVectors = gpu.lanes == 16 ? 4 : 2;
  }
  return traits;
}

} // namespace wherry
