// --report and --trace: what a command found, as a page and as a trace for Perfetto.
#pragma once

#include "base/module/module_info.h"
#include "base/os/file.h"
#include "remote/device.h"
#include "tools/compare.h"

#include <map>

namespace wherry {

struct Report {
  Path file;
  ModuleInfo info;
  /// A symbol that has no value here is drawn at a typical one.
  Bindings bindings;
  std::optional<DeviceInfo> device;
  std::optional<Timing> timing;
  /// By position in `info.layers`, and in `info.outputs`.
  std::map<size_t, Comparison> layerErrors, outputErrors;
};

/// Finds out before any work is done that `output`, unless it is empty, cannot take what `flag`
/// writes.
void requireDestination(const Path& output, std::string_view flag, std::string_view extension,
                        const Path& source);

/// One HTML file that needs no other, and no network.
void writePage(const Report& report, const Path& output);

/// In the JSON trace format. The report must have each layer's time.
void writeTrace(const Report& report, const Path& output);

} // namespace wherry
