// What a device is and has, in the words of a target's `gpu=`, and whether that serves a program.
#pragma once

#include "runtime/drivers/gpu/device.h"

namespace wherry::runtime::gpu {

/// Takes away what the device's family is known to get wrong.
void dropFaultyFeatures(Facts& facts);

/// The value of `gpu=` that makes the most of a device.
void spell(const Api& api, const Facts& facts, Text& text);

/// Refuses a program that needs more than the device has, and gives the target that would fit.
wherry_status checkNeeds(const Device& device, const wherry_gpu_program& table, Report& report);

} // namespace wherry::runtime::gpu
