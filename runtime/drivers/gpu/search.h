// Finds the system's library for an API.
#pragma once

#include "runtime/drivers/gpu/device.h"

namespace wherry::runtime::gpu {

/// The API that a target's `gpu=` names, or null.
const Api* apiOfTarget(const char* target);

/// The caller's choice of library, or else the environment's, or else null.
const char* chosenLibrary(const Api& api, const char* option);

/// Probes each place in turn until one offers a device, and adds a line to `log` for each. Null if
/// none does. The device has not been started.
Device* search(const Api& api, const char* library, bool validate, Text& log);

/// Which of the devices that were found is used unless the caller picks one.
size_t preferred(const Device& device);

} // namespace wherry::runtime::gpu
