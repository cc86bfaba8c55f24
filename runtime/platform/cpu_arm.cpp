#if defined(__arm__)
#include "runtime/platform/cpu.h"
#include "runtime/platform/libc.h"

namespace wherry::platform {
namespace {

#if defined(__ARM_PCS_VFP)
constexpr const char* kArmAbi = "hard";
#elif defined(__SOFTFP__)
constexpr const char* kArmAbi = "soft";
#else
constexpr const char* kArmAbi = "softfp";
#endif

// The bits are those of Linux's arch/arm/include/uapi/asm/hwcap.h; the second word's follow at 32.
constexpr uint64_t kNeon = bit(12), kVfp3 = bit(13), kVfp4 = bit(16), kD32 = bit(19);
// No bit says ARMv8, and a 32-bit kernel calls such a core v7. Only they have CRC instructions.
constexpr uint64_t kArmV8 = bit(32 + 4);

// Unlike in LLVM, vfp3 and vfp4 do not imply 32 registers: a manifest lists d32 apart.
constexpr FeatureBits kCapabilities[] = {
    {"v7", 0}, // The runtime itself is built for it.
    {"v8", kArmV8},
    {"vfp2", bit(6)},
    {"vfp3", kVfp3},
    {"vfp4", kVfp4},
    {"fp16", kVfp4},
    {"fp-armv8", kVfp4 | kArmV8},
    {"d32", kD32},
    {"neon", kNeon},
    {"hwdiv-arm", bit(17)},
    {"hwdiv", bit(18)},
    {"fullfp16", bit(22) | bit(23)},
    {"dotprod", bit(24)},
    {"fp16fml", bit(25)},
    {"bf16", bit(26)},
    {"i8mm", bit(27)},
};

} // namespace

Cpu detectCpu(runtime::Text& features, runtime::Text& target) {
  uint64_t capabilities = libcAuxiliaryValue(kAuxiliaryCapabilities) |
                          uint64_t{libcAuxiliaryValue(kAuxiliaryCapabilities2)} << 32;
  // NEON has 32 registers, and a 64-bit kernel never tells a 32-bit program of them.
  if (capabilities & kNeon)
    capabilities |= kD32;
  addFeatures(features, capabilities, kCapabilities);

  target.add(kAndroid ? "android-armv7" : "armv7-linux");
  if (!kAndroid && !runtime::equal(kArmAbi, "hard"))
    target.add(",abi=", kArmAbi);
  if (!(capabilities & kNeon))
    target.add(",features=-neon", capabilities & kD32 ? "" : ",-d32");
  return {.arch = "arm", .abi = kArmAbi, .elfMachine = 40, .relativeRelocation = 23};
}

} // namespace wherry::platform
#endif
