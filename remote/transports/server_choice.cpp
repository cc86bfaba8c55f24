#include "remote/transports/server_choice.h"

#include "base/error.h"

#include <algorithm>

namespace wherry::remote {
namespace {

constexpr int kOldestAndroidApi = 24;

struct ServerBuild {
  /// Android's name for the ABI, or else the kernel's for the machine.
  std::string_view machine;
  bool android;
  std::string_view folder;
  std::string_view interpreter;
};

// A 64-bit kernel may run a 32-bit system, as Raspberry Pi OS does, so the loader that is present
// decides among a machine's rows. If none is, the first row does.
constexpr ServerBuild kBuilds[] = {
    {"x86_64", false, "linux-x86-64-sysv", "/lib64/ld-linux-x86-64.so.2"},
    {"aarch64", false, "linux-aarch64-aapcs64", "/lib/ld-linux-aarch64.so.1"},
    {"aarch64", false, "linux-arm-hard", "/lib/ld-linux-armhf.so.3"},
    {"armv7l", false, "linux-arm-hard", "/lib/ld-linux-armhf.so.3"},
    {"armv7l", false, "linux-arm-softfp", "/lib/ld-linux.so.3"},
    {"armv8l", false, "linux-arm-hard", "/lib/ld-linux-armhf.so.3"},
    {"armv8l", false, "linux-arm-softfp", "/lib/ld-linux.so.3"},
    {"riscv64", false, "linux-riscv64-lp64d", "/lib/ld-linux-riscv64-lp64d.so.1"},
    {"riscv64", false, "linux-riscv64-lp64f", "/lib/ld-linux-riscv64-lp64f.so.1"},
    {"riscv64", false, "linux-riscv64-lp64", "/lib/ld-linux-riscv64-lp64.so.1"},
    {"riscv32", false, "linux-riscv32-ilp32d", "/lib/ld-linux-riscv32-ilp32d.so.1"},
    {"riscv32", false, "linux-riscv32-ilp32f", "/lib/ld-linux-riscv32-ilp32f.so.1"},
    {"riscv32", false, "linux-riscv32-ilp32", "/lib/ld-linux-riscv32-ilp32.so.1"},
    {"arm64-v8a", true, "android-aarch64-aapcs64", "/system/bin/linker64"},
    {"armeabi-v7a", true, "android-arm-softfp", "/system/bin/linker"},
    {"x86_64", true, "android-x86-64-sysv", "/system/bin/linker64"},
};

Path folderOf(const ServerBuild& build) {
  return installRoot() / "share/wherry/runtime" / build.folder;
}

} // namespace

std::vector<std::string> knownInterpreters() {
  std::vector<std::string> interpreters;
  for (const ServerBuild& build : kBuilds)
    if (std::ranges::find(interpreters, build.interpreter) == interpreters.end())
      interpreters.emplace_back(build.interpreter);
  return interpreters;
}

std::vector<Path> chooseServers(const DeviceFacts& facts, std::string_view device) {
  bool android = !facts.androidAbi.empty();
  if (android && facts.androidApi < kOldestAndroidApi)
    throw Error(ErrorKind::Device, format("{} runs Android API {}", device, facts.androidApi),
                format("use a device with Android 7.0 (API {}) or later", kOldestAndroidApi));

  const std::string& machine = android ? facts.androidAbi : facts.machine;
  const ServerBuild* first = nullptr;
  for (const ServerBuild& build : kBuilds) {
    if (build.android != android || build.machine != machine)
      continue;
    if (std::ranges::find(facts.interpreters, build.interpreter) != facts.interpreters.end())
      return {folderOf(build) / "wherry-device", folderOf(build) / "wherry-device-static"};
    first = first ? first : &build;
  }
  if (!first)
    throw Error(
        ErrorKind::Device,
        format("{} is {} on {}, for which there is no device server", device,
               android ? "Android" : "Linux", quote(machine)),
        "servers exist for x86-64, AArch64, ARMv7 and, on Linux, RISC-V; for any other CPU, "
        "compile to a .a with -t triple=... and link that into your own program");
  return {folderOf(*first) / "wherry-device-static"};
}

} // namespace wherry::remote
