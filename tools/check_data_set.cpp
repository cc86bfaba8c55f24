#include "io/inputs.h"
#include "io/samples.h"
#include "tools/check.h"
#include "tools/json.h"
#include "tools/table.h"

#include <algorithm>

namespace wherry {
namespace {

using Values = std::vector<std::optional<Tensor>>;

/// Of one output, over the samples so far.
struct Tally {
  int compared = 0, agreeing = 0;
  /// Of those that are one row of scores, and of those whose highest is in the same place.
  int ranked = 0, sameTop = 0;
  Comparison worst;
  Path worstSample;

  void add(const Tensor& actual, const Tensor& expected, const Comparison& comparison,
           const Path& sample) {
    ++compared;
    agreeing += comparison.agrees();
    if (compared == 1 ||
        std::pair(!comparison.agrees(), comparison.error) > std::pair(!worst.agrees(), worst.error))
      std::tie(worst, worstSample) = std::pair(comparison, sample);
    if (actual.dims() != expected.dims() || actual.count() < 2 ||
        std::ranges::max(actual.dims()) != actual.count())
      return;
    std::vector<double> got = actual.toDoubles(), due = expected.toDoubles();
    ++ranked;
    sameTop += due[std::ranges::max_element(got) - got.begin()] == std::ranges::max(due);
  }
};

/// The file in `answers` that has the sample's name, whatever its extension.
Path answerFor(const Path& sample, const Path& folder, const Path& answers) {
  Path path = answers / sample.lexically_relative(folder);
  for (const char* extension : {".npz", ".npy", ".pb", ".bin", ".txt", ".csv"})
    if (std::error_code ignored; exists(path.replace_extension(extension), ignored))
      return path;
  throw Error(format("there is no {} for the sample {}",
                     quote(path.replace_extension(".npz").string()), quote(sample.string())),
              "with a folder of inputs, --expect is a folder of outputs under the same names");
}

void printTallies(const std::vector<TensorInfo>& outputs, const std::vector<Tally>& tallies,
                  size_t samples, const std::vector<std::string>& differing, bool json) {
  Table table("<>>>><");
  table.add({"output", "agree", "same top class", "largest error", "allowed", "in"});
  Json rows = Json::array();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tally& tally = tallies[i];
    if (tally.compared == 0)
      continue;
    table.add({outputs[i].name, format("{} of {}", tally.agreeing, tally.compared),
               tally.ranked ? format("{} of {}", tally.sameTop, tally.ranked) : "",
               format("{:.3g}", tally.worst.error), format("{:.3g}", tally.worst.allowed),
               tally.worstSample.string()});
    rows.push_back({{"name", outputs[i].name},
                    {"ok", tally.agreeing == tally.compared},
                    {"agreeing", tally.agreeing},
                    {"same_top", tally.ranked ? Json(tally.sameTop) : Json()},
                    {"error", tally.worst.error},
                    {"allowed", tally.worst.allowed},
                    {"worst_sample", tally.worstSample.string()}});
  }
  if (json)
    return print(Json{{"ok", differing.empty()},
                      {"samples", samples},
                      {"differing", differing},
                      {"outputs", rows}});
  table.print();
  fmt::print("{} of {} samples agree\n", samples - differing.size(), samples);
}

} // namespace

void checkDataSet(const CheckFlags& flags, const Path& folder) {
  std::vector<Path> samples = findSamples(folder);
  // The other words of -i hold for every sample.
  auto flagsFor = [&](const Path& sample) {
    JobFlags own = flags.job;
    std::ranges::replace(own.inputs, folder.string(), sample.string());
    return own;
  };
  Job job = startJob(flagsFor(samples[0]), {.keepSymbols = true});
  Tolerance tolerance = toleranceFor(job, flags.tolerance);
  std::vector<Tally> tallies(job.info.outputs.size());
  std::vector<std::string> differing;
  for (const Path& sample : samples) {
    std::vector<Tensor> inputs =
        readInputs(flagsFor(sample).files(), job.info.inputs, flags.job.pictures.options());
    std::vector<Tensor> actual = job.device.run(job.module, inputs, job.run);
    Values expected;
    if (flags.expect.empty())
      std::ranges::copy(
          driver::evaluateReference(flags.job.file, job.options.value(), inputs, {}).outputs,
          std::back_inserter(expected));
    else
      expected = readOutputs({answerFor(sample, folder, flags.expect).string()}, job.info.outputs);
    std::vector<Finding> findings =
        compareOutputs(job.info.outputs, {actual.begin(), actual.end()}, expected, tolerance, "");
    for (const Finding& finding : findings) {
      size_t at = finding.position.value();
      tallies[at].add(actual[at], expected[at].value(), finding.comparison, sample);
    }
    if (firstDifference(findings))
      differing.push_back(sample.string());
  }
  printTallies(job.info.outputs, tallies, samples.size(), differing, flags.json);
  if (!differing.empty())
    throw Error(format("{} of {} samples give other outputs than {}; the first is {}",
                       differing.size(), samples.size(),
                       flags.expect.empty() ? "the reference" : quote(flags.expect.string()),
                       quote(differing[0])),
                format("check that file alone, to find the layer; {}", kAllowIt));
}

} // namespace wherry
