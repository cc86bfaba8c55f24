// --report and --trace: what a command found, as a page and as a trace for Perfetto.
#pragma once

#include "base/compare.h"
#include "base/json.h"
#include "base/module/module_info.h"
#include "base/os/file.h"
#include "remote/device.h"

#include <map>

namespace wherry::session {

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

/// In numbers, unless the data decides them.
std::string shapeText(const Shape& shape, const Bindings& bindings);

/// One HTML file that needs no other, and no network.
void writePage(const Report& report, const Path& output);
/// Likewise, of whatever the script session/page/KIND.js draws.
void writePage(std::string_view kind, const Json& json, const Path& output);

/// In the JSON trace format. The report must have each layer's time.
void writeTrace(const Report& report, const Path& output);

/// The keys that a page shares with `bench --json`: of one layer, and of a whole call.
void addCount(Json& json, const Count& count, const Timing& timing);
void addWholeCount(Json& json, const Timing& timing);

} // namespace wherry::session
