#include "base/error.h"
#include "tools/job.h"
#include "tools/json.h"
#include "tools/report.h"
#include "tools/table.h"

#include <algorithm>
#include <numeric>

namespace wherry {
namespace {

struct Statistics {
  double median, least, p90;
};

Statistics statisticsOf(std::vector<double> seconds) {
  std::ranges::sort(seconds);
  size_t count = seconds.size();
  return {(seconds.at((count - 1) / 2) + seconds[count / 2]) / 2, seconds[0],
          seconds[(count * 9 + 9) / 10 - 1]};
}

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

/// Counts the operations that the model asks for, even where a kernel gets by with fewer.
double gigaflops(int64_t macs, double seconds) { return ratio(2e-9 * macs, seconds); }

struct LayerRow {
  const LayerInfo& layer;
  double milliseconds, share, gigaflops;
};

std::vector<LayerRow> profileOf(const Job& job, const Timing& timing) {
  double total = std::accumulate(timing.layerSeconds.begin(), timing.layerSeconds.end(), 0.0);
  std::vector<LayerRow> rows;
  for (double seconds : timing.layerSeconds) {
    const LayerInfo& layer = job.info.layers.at(rows.size());
    rows.push_back({layer, seconds * 1e3, ratio(seconds, total),
                    gigaflops(layer.macs.evaluate(job.bindings), seconds)});
  }
  return rows;
}

void printJson(const Job& job, const Timing& timing, bool profile) {
  Statistics time = statisticsOf(timing.seconds);
  Json json = {{"median_ms", time.median * 1e3}, {"min_ms", time.least * 1e3},
               {"p90_ms", time.p90 * 1e3},       {"runs", timing.seconds.size()},
               {"threads", timing.threads},      {"macs", job.info.macs.evaluate(job.bindings)},
               {"target", job.info.target},      {"emulated", job.device.info().emulated}};
  if (timing.instructions)
    json["instructions"] = *timing.instructions;
  if (timing.cycles)
    json["cycles"] = *timing.cycles;
  if (timing.stackBytes)
    json["measured_stack_bytes"] = *timing.stackBytes;
  if (profile)
    json["layers"] = Json::array();
  for (const LayerRow& row : profileOf(job, timing))
    json["layers"].push_back({{"name", row.layer.name},
                              {"device", row.layer.device},
                              {"operations", row.layer.operations},
                              {"schedule", row.layer.schedule},
                              {"median_ms", row.milliseconds},
                              {"share", row.share},
                              {"gflops", row.gigaflops}});
  print(json);
}

void printProfile(const Job& job, const Timing& timing) {
  Table table("<<<<>>>");
  table.add({"layer", "operations", "schedule", "shape", "ms", "share", "GFLOP/s"});
  for (const LayerRow& row : profileOf(job, timing))
    table.add({row.layer.name, row.layer.operations, row.layer.schedule,
               isLate(row.layer.shape) ? toString(row.layer.shape)
                                       : toString(evaluate(row.layer.shape, job.bindings)),
               format("{:.4f}", row.milliseconds), format("{:.1f}%", row.share * 100),
               row.gigaflops > 0 ? format("{:.1f}", row.gigaflops) : "-"});
  table.print();
  fmt::print("\n");
}

void printSummary(const Job& job, const Timing& timing) {
  Statistics time = statisticsOf(timing.seconds);
  int64_t macs = job.info.macs.evaluate(job.bindings);
  bool emulated = job.device.info().emulated;
  Table table("<<");
  table.add({"target", job.info.target});
  for (size_t i = 0; i < job.inputs.size(); ++i)
    table.add({"input", format("{} {}", job.info.inputs[i].name, toString(job.inputs[i].dims()))});
  table.add({"threads", std::to_string(timing.threads)});
  table.add({"runs", std::to_string(timing.seconds.size())});
  table.add(
      {"median", format("{:.4g} ms (min {:.4g}, p90 {:.4g}){}", time.median * 1e3, time.least * 1e3,
                        time.p90 * 1e3, emulated ? "; times under emulation mean nothing" : "")});
  if (!emulated && macs > 0 && time.median > 0)
    table.add({"rate", format("{:.1f} GFLOP/s", gigaflops(macs, time.median))});
  if (std::optional<int64_t> count = timing.instructions)
    table.add({"instructions",
               formatCount(*count) +
                   (macs ? format(" ({:.3f} a multiply-add)", ratio(*count, macs)) : "")});
  if (timing.cycles)
    table.add({"cycles", formatCount(*timing.cycles) +
                             (emulated ? "; under emulation they mean nothing" : "")});
  if (timing.stackBytes)
    table.add({"stack used", formatBytes(*timing.stackBytes)});
  table.print();
}

} // namespace

int benchCommand(CommandLine& line) {
  JobFlags flags;
  TimingOptions options;
  std::optional<double> seconds;
  std::string cores;
  Path page, trace;
  bool profile = false, json = false;
  flags.declare(line);
  line.option("--seconds", "S", seconds, "How long to keep timing (1)");
  line.option("--cores", "4,5", cores, "Keep the threads on these cores");
  line.flag("--profile", profile, "Also time each layer");
  line.option("--report", "OUT.html", page, "Draw time by layer, a roofline and the arena");
  line.option("--trace", "OUT.json", trace, "Write the layers' times for Perfetto");
  line.flag("--json", json, "Print JSON");
  line.parse();
  requireWithin(seconds, 0, 3600, "--seconds");
  std::vector<int> coreList = parseNumbers<int>(cores, "--cores");
  for (int core : coreList)
    requireWithin(core, 0, INFINITY, "a core's number");
  requireDestination(page, "--report", ".html", flags.file);
  requireDestination(trace, "--trace", ".json", flags.file);
  options.layers = profile || !page.empty() || !trace.empty();

  Job job = startJob(flags, {.seededBatch = 1, .countInstructions = true});
  options.run = {job.run.threads, coreList, job.run.gpu};
  if (seconds)
    options.budget = std::chrono::milliseconds(static_cast<int64_t>(*seconds * 1000));
  if (job.device.info().emulated)
    options.warmUps = options.leastRuns = options.mostRuns = 1;
  Timing timing;
  try {
    timing = job.device.time(job.module, job.inputs, options);
  } catch (const Error& error) {
    failToRun(job, error);
  }

  Report report{flags.file, job.info, job.bindings, job.device.info(), timing};
  if (!page.empty())
    writePage(report, page);
  if (!trace.empty())
    writeTrace(report, trace);
  if (!profile)
    timing.layerSeconds.clear();

  if (json) {
    printJson(job, timing, profile);
    return 0;
  }
  if (profile)
    printProfile(job, timing);
  printSummary(job, timing);
  return 0;
}

} // namespace wherry
