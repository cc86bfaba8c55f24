// Reaching a device, and what a target means on it.
#pragma once

#include "base/module/module_info.h"
#include "base/options/option.h"
#include "remote/device.h"

namespace wherry::session {

constexpr const char* kGpuApis[] = {"vulkan", "opencl"};
constexpr const char* kOwnDsp = "hexagon";

struct DeviceRequest {
  std::string on = "local";
  Path tokenFile;
  std::optional<double> timeout; ///< In seconds.
};

Options optionsOf(DeviceRequest& request);
/// All but --cores.
Options optionsOf(RunOptions& run);
Parser<std::vector<int>> parseCores();

bool takesToken(std::string_view on);

/// The request's timeout and token go over those in `options`.
Device connect(const DeviceRequest& request, ConnectOptions options = {});

/// "vulkan" or "opencl" for a target that has such a GPU, however it is spelled; or else empty.
std::string gpuApiOf(std::string_view target);

/// Those of all its variants, as one text.
std::string targetsOf(const ModuleInfo& module);

/// Refuses the options of a GPU where `targets`, all that may run as one text, have none.
void requireGpuFor(const Given& given, std::string_view targets);

/// What stands for `target` until the device has answered. An emulator plays the oldest DSP.
std::string provisionalTarget(const std::string& target);

/// What to compile for. No target means the device's own CPU, `hexagon` its DSP, and the name of an
/// API its GPU of that number, or else its preferred one. Throws if it has none such.
std::string targetOn(Device& device, const std::string& wanted, int gpu = 0);

} // namespace wherry::session
