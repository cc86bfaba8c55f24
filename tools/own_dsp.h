// `-t hexagon`, which means the DSP of the device that --on names.
#pragma once

#include "remote/device.h"

namespace wherry {

constexpr const char* kOwnDsp = "hexagon";

/// What stands for `target` until the device has answered. An emulator plays the oldest DSP.
std::string provisionalTarget(const std::string& target);

/// Throws, with the cause and the cure, if the device has none.
std::string ownDspTarget(Device& device);

} // namespace wherry
