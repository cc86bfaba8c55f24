// Linux on Hexagon means QEMU. On a phone the DSP is reached from the CPU, by drivers/fastrpc.
#if defined(__hexagon__)
#include "runtime/platform/cpu.h"
#include "runtime/platform/hexagon_version.h"
#include "runtime/platform/libc.h"

namespace wherry::platform {

Cpu detectCpu(runtime::Text& features, runtime::Text& target) {
  // One emulated CPU stands for every version, so whoever starts it says which.
  const char* digits = libcEnvironmentValue("WHERRY_HEXAGON_VERSION");
  uint32_t version = digits ? 0 : UINT32_MAX;
  for (; digits && *digits >= '0' && *digits <= '9'; ++digits)
    version = version * 10 + (*digits - '0');
  describeHexagon(version, features, target);
  return {.arch = "hexagon", .abi = "default", .elfMachine = 164, .relativeRelocation = 35};
}

} // namespace wherry::platform
#endif
