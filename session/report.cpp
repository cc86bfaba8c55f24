// A page is session/page/page.html, with a script from beside it and the JSON that this draws in
// the places of its two markers.
#include "session/report.h"

#include "base/error.h"
#include "base/json.h"

#include <algorithm>

namespace wherry::session {
namespace {

constexpr std::string_view kDataMarker = "{\"report\": null}";
constexpr std::string_view kScriptMarker = "/* the script of one kind of page */";

/// The report's bindings, and a typical value for each of the inputs' other symbols.
Bindings completeBindings(const Report& report) {
  Bindings bindings = report.bindings;
  for (const TensorInfo& input : report.info.inputs)
    for (size_t axis = 0; axis < input.shape.size(); ++axis)
      if (const Size::Atom* symbol = input.shape[axis].asSymbol())
        bindings.emplace(symbol->name, std::clamp(axis == 0 ? 1 : input.shape[axis].estimate(),
                                                  symbol->range.low, symbol->range.high));
  return bindings;
}

/// An infinite error becomes null, which is all that JSON has for it.
void addError(Json& row, const std::map<size_t, Comparison>& errors, size_t index) {
  if (auto found = errors.find(index); found != errors.end())
    row.update({{"ok", found->second.agrees()},
                {"error", found->second.error},
                {"allowed", found->second.allowed}});
}

Json layerRows(const Report& report) {
  Bindings bindings = completeBindings(report);
  Json rows = Json::array();
  for (const LayerInfo& layer : report.info.layers) {
    Json row = {{"name", layer.name},
                {"operations", layer.operations},
                {"schedule", layer.schedule},
                {"device", layer.device},
                {"shape", shapeText(layer.shape, bindings)},
                {"macs", layer.macs.evaluate(bindings)},
                {"weight_bytes", layer.weightBytes},
                {"moved_bytes", layer.movedBytes.evaluate(bindings)},
                {"live_bytes", layer.liveBytes.evaluate(bindings)}};
    if (report.timing && rows.size() < report.timing->layerSeconds.size())
      row["ms"] = report.timing->layerSeconds[rows.size()] * 1e3;
    if (report.timing && rows.size() < report.timing->layerCounts.size())
      addCount(row, report.timing->layerCounts[rows.size()], *report.timing);
    addError(row, report.layerErrors, rows.size());
    rows.push_back(row);
  }
  return rows;
}

Json tensorRows(const std::vector<TensorInfo>& tensors, const Bindings& bindings,
                const std::map<size_t, Comparison>& errors) {
  Json rows = Json::array();
  for (const TensorInfo& tensor : tensors) {
    Json row = {{"name", tensor.name},
                {"dtype", nameOf(tensor.type)},
                {"shape", shapeText(tensor.shape, bindings)}};
    addError(row, errors, rows.size());
    rows.push_back(row);
  }
  return rows;
}

} // namespace

void addCount(Json& json, const Count& count, const Timing& timing) {
  json["instructions"] = count.instructions;
  if (!timing.core.empty())
    json["estimated_cycles"] = count.cycles;
}

void addWholeCount(Json& json, const Timing& timing) {
  if (timing.count)
    addCount(json, *timing.count, timing);
  if (timing.count && !timing.core.empty())
    json["estimated_for"] = timing.core;
}

std::string shapeText(const Shape& shape, const Bindings& bindings) {
  return isLate(shape) ? toString(shape) : toString(evaluate(shape, bindings));
}

void writePage(const Report& report, const Path& output) {
  const ModuleInfo& info = report.info;
  Bindings bindings = completeBindings(report);
  Json json = {{"file", report.file.filename().string()},
               {"target", info.target},
               {"macs", info.macs.evaluate(bindings)},
               {"weight_bytes", info.weightBytes},
               {"code_bytes", info.codeBytes},
               {"arena_bytes", info.arenaBytes},
               {"typical_sizes", bindings.size() > report.bindings.size()},
               {"inputs", tensorRows(info.inputs, bindings, {})},
               {"outputs", tensorRows(info.outputs, bindings, report.outputErrors)},
               {"layers", layerRows(report)}};
  if (report.device)
    json.update({{"device", report.device->name}, {"emulated", report.device->emulated}});
  if (report.timing)
    json.update({{"threads", report.timing->threads}, {"seconds", report.timing->seconds}});
  if (report.timing)
    addWholeCount(json, *report.timing);
  writePage("module", json, output);
}

void writePage(std::string_view kind, const Json& json, const Path& output) {
  // No name in a model can then end the script element that holds it.
  std::string data;
  for (char c : toText(json))
    data += c == '<' ? std::string("\\u003c") : std::string(1, c);
  Path folder = installRoot() / "share/wherry/page";
  std::string page(FileContents(folder / "page.html").text());
  page.replace(page.find(kScriptMarker), kScriptMarker.size(),
               FileContents(folder / format("{}.js", kind)).text());
  writeFileAtomically(output, page.replace(page.find(kDataMarker), kDataMarker.size(), data));
}

void writeTrace(const Report& report, const Path& output) {
  enum Track { kLayers = 1, kCalls };
  Json events = Json::array();
  auto add = [&](const char* phase, Track track, const std::string& name, Json fields) {
    fields.update({{"ph", phase}, {"pid", 1}, {"tid", track}, {"name", name}});
    events.push_back(std::move(fields));
  };
  auto title = [&](const char* kind, Track track, const std::string& text) {
    add("M", track, kind, {{"args", {{"name", text}}}});
  };
  title("process_name", kLayers,
        format("{} on {}", report.file.filename().string(), report.device->name));
  title("thread_name", kLayers, "layers, each at its median");
  title("thread_name", kCalls, "timed calls");

  double microseconds = 0;
  for (const Json& layer : layerRows(report)) {
    double length = layer.value("ms", 0.0) * 1e3;
    add("X", kLayers, layer["name"],
        {{"ts", microseconds}, {"dur", length}, {"cat", layer["operations"]}, {"args", layer}});
    add("C", kLayers, "arena", {{"ts", microseconds}, {"args", {{"bytes", layer["live_bytes"]}}}});
    microseconds += length;
  }
  add("C", kLayers, "arena", {{"ts", microseconds}, {"args", {{"bytes", 0}}}});
  microseconds = 0;
  for (double seconds : report.timing->seconds) {
    add("X", kCalls, "call", {{"ts", microseconds}, {"dur", seconds * 1e6}});
    microseconds += seconds * 1e6;
  }
  writeFileAtomically(output, toText({{"displayTimeUnit", "ns"}, {"traceEvents", events}}) + "\n");
}

} // namespace wherry::session
