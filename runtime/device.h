// The device that the runtime is on, and whether a module suits it.
#pragma once

#include "runtime/platform/cpu.h"
#include "runtime/report.h"

namespace wherry::runtime {

/// What a module asks of a device.
struct Needs {
  const char* target;
  const char* arch;
  const char* abi;
  const char* features;
  uint32_t vectorBits;
  uint32_t elfBits;
};

const platform::Cpu& thisCpu();

/// Fails, naming both sides and the command that mends it, unless such code can run here.
wherry_status checkNeeds(const Needs& needs, Report& report);
/// Likewise for another processor of this device, whose ELF files have `elfBits`.
wherry_status checkNeeds(const Needs& needs, const wherry_device_info& device, uint32_t elfBits,
                         Report& report);

} // namespace wherry::runtime
