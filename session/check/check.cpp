#include "session/check/check.h"

#include "base/json.h"
#include "session/report.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace wherry::session {
namespace {

/// More than 1, so that a wrong stride between the items of a batch shows.
constexpr int64_t kSeededBatch = 2;

Findings compareWithFile(Job& job, const Path& model, const Path& file,
                         const Tolerance& tolerance) {
  std::vector<Tensor> outputs = job.device.run(job.module, job.inputs, job.run);
  Expectations expected =
      readExpected(file, model, job.options, {job.inputs, job.info, {}, tolerance});
  Findings findings{.outputs = compareOutputs(job.info.outputs, {outputs.begin(), outputs.end()},
                                              expected, tolerance, file.string())};
  if (firstDifference(findings.outputs) && job.options && !job.info.layers.empty()) {
    Findings own = compareWithReference(job, model, tolerance);
    if (const Finding* output = firstDifference(own.outputs))
      own.layers.push_back({output->name, "an output", output->comparison});
    own.outputs = findings.outputs;
    return own;
  }
  return findings;
}

/// The reference has the module's own rounded weights, so it shows that the module is right, but
/// not what the rounding cost.
void noteRoundingLoss(Job& job, const Path& model, CompileOptions options) {
  int64_t bits = std::exchange(options.weightBits, 0);
  Verdict ofFloats = driver::judge(model, options, {job.inputs, job.info});
  std::vector<double> due = ofFloats.outputs.at(0).value.toDoubles(),
                      got = job.device.run(job.module, job.inputs, job.run).at(0).toDoubles();
  double signal = 0, noise = 0;
  for (size_t at = 0; at < due.size(); ++at) {
    signal += std::pow(due[at], 2);
    noise += std::pow(got.at(at) - due[at], 2);
  }
  note(format("the reference has the same int{} weights; with the float ones, {} differs by "
              "{:.2f}% (root mean square)",
              bits, quote(job.info.outputs.at(0).name),
              noise == 0 ? 0 : 100 * std::sqrt(noise / signal)));
}

/// Also times the layers briefly, so that one page shows what is wrong and what is slow.
Report reportOf(Job& job, const Path& file, const Findings& findings) {
  Report report{file, job.info, job.bindings, job.device.info()};
  for (const Finding& layer : findings.layers)
    if (layer.position)
      report.layerErrors[*layer.position] = layer.comparison;
  for (const Finding& output : findings.outputs)
    report.outputErrors[*output.position] = output.comparison;
  if (!job.device.info().emulated)
    report.timing = job.device.time(job.module, job.inputs,
                                    {.run = job.run,
                                     .warmUps = 1,
                                     .leastRuns = 3,
                                     .budget = std::chrono::milliseconds(200),
                                     .layers = true});
  return report;
}

CheckResult checkRun(const CheckRequest& request) {
  const Path &file = request.file, &expect = request.expect, &page = request.report;
  Job job =
      startJob(request, {.seededBatch = expect.empty() ? std::optional(kSeededBatch) : std::nullopt,
                         .keepSymbols = true});
  const Tolerance& tolerance = request.tolerance;
  Step step("checking");
  Findings findings;
  try {
    findings = expect.empty() ? compareWithReference(job, file, tolerance)
                              : compareWithFile(job, file, expect, tolerance);
    if (expect.empty() && job.options && job.options->weightBits != 0)
      noteRoundingLoss(job, file, *job.options);
  } catch (const Error& error) {
    failToRun(job, error);
  }
  if (!page.empty())
    writePage(reportOf(job, file, findings), page);
  bool onlyTheFileDiffers = !expect.empty() && findings.layersNotCompared;
  const char* whyTheFileDiffers =
      request.options.weightBits != 0
          ? "every layer matches the reference, so that may be what --weights costs: allow it with "
            "--rtol or --atol"
          : "every layer matches the reference: was that file made from this model and these "
            "inputs?";
  return {findings,
          {},
          mismatchOf(findings, expect, onlyTheFileDiffers ? whyTheFileDiffers : kAllowIt)};
}

Json jsonOf(const Findings& findings) {
  const Finding* layer = firstDifference(findings.layers);
  const Finding* first = layer               ? layer
                         : findings.lowering ? &*findings.lowering
                                             : firstDifference(findings.outputs);
  auto rows = [](const std::vector<Finding>& list) {
    Json array = Json::array();
    for (const auto& [name, detail, comparison, position] : list)
      array.push_back({{"name", name},
                       {"ok", comparison.agrees()},
                       {"error", comparison.error},
                       {"allowed", comparison.allowed}});
    return array;
  };
  return {{"ok", first == nullptr},
          {"first_difference", first ? Json(first->name) : Json()},
          {"outputs", rows(findings.outputs)},
          {"layers", rows(findings.layers)},
          {"layers_not_compared",
           findings.layersNotCompared ? Json(*findings.layersNotCompared) : Json()},
          {"lowering", findings.lowering ? rows({*findings.lowering})[0] : Json()}};
}

Json jsonOf(const DataSet& set) {
  Json rows = Json::array();
  for (const Tally& tally : set.outputs)
    rows.push_back({{"name", tally.name},
                    {"ok", tally.agreeing == tally.compared},
                    {"agreeing", tally.agreeing},
                    {"same_top", tally.ranked ? Json(tally.sameTop) : Json()},
                    {"error", tally.worst.error},
                    {"allowed", tally.worst.allowed},
                    {"worst_sample", tally.worstSample.string()}});
  return {{"ok", set.differing.empty()},
          {"samples", set.samples},
          {"differing", set.differing},
          {"outputs", rows}};
}

} // namespace

Options optionsOf(CheckRequest& request) {
  auto bound = parse::real<std::optional<double>>(0);
  Options options = optionsOf(static_cast<JobRequest&>(request));
  options.add("--expect OUT.npz", request.expect, parse::path(),
              "Compare the outputs with these instead");
  options.add("--actual [NAME=]FILE", request.actual, parse::tensors(),
              "Judge outputs that were dumped elsewhere, and run nothing");
  options.add("--rtol R", request.tolerance.relative, bound,
              "Allow R times each value, or its tensor's median");
  options.add("--atol A", request.tolerance.absolute, bound,
              "Allow an error of A, in integers too");
  options.add("--report OUT.html", request.report, parse::path(),
              "Draw error and time by layer, and the arena");
  return options;
}

std::string toJson(const CheckResult& result) {
  return toText(result.dataSet ? jsonOf(*result.dataSet) : jsonOf(result.findings));
}

CheckResult check(const CheckRequest& request) {
  const Path &file = request.file, &page = request.report;
  requireDestination(page, "--report", ".html", file);
  if (request.expect.empty() && isCompiled(file))
    throw Error(format("{} is a module, and the reference needs a model", quote(file.string())),
                "give the model, or give inputs with -i and their outputs with --expect");

  auto folder = std::ranges::find_if(request.inputs, [](const std::string& word) {
    std::error_code ignored;
    return std::filesystem::is_directory(word, ignored);
  });
  bool ofFolder = folder != request.inputs.end();
  if (std::ranges::count(std::array{!request.actual.empty(), ofFolder, !page.empty()}, true) > 1)
    throw UsageError("--actual, --report and a folder of inputs do not go together",
                     "give one of them");
  if (!request.actual.empty())
    return checkDump(request);
  return ofFolder ? checkDataSet(request, *folder) : checkRun(request);
}

} // namespace wherry::session
