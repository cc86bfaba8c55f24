#include "tools/own_dsp.h"

#include "base/error.h"

namespace wherry {

std::string provisionalTarget(const std::string& target) {
  return target == kOwnDsp ? "hexagon-v66" : target;
}

std::string ownDspTarget(Device& device) {
  if (device.info().emulated)
    return device.info().target;
  auto [dsps, report] = device.findGpus(kOwnDsp);
  if (!dsps.empty())
    return dsps[0].target;
  // The runtime's report is its cause, and then its cure.
  report.resize(2);
  throw Error(
      format("{}: {}", device.info().name, report[0].empty() ? "no Hexagon DSP" : report[0]),
      report[1]);
}

} // namespace wherry
