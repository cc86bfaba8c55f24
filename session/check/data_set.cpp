#include "io/inputs.h"
#include "io/samples.h"
#include "session/check/check.h"

#include <algorithm>

namespace wherry::session {
namespace {

void count(Tally& tally, const Tensor& actual, const Tensor& expected, const Comparison& comparison,
           const Path& sample) {
  auto& [name, compared, agreeing, ranked, sameTop, worst, worstSample] = tally;
  ++compared;
  agreeing += comparison.agrees();
  if (compared == 1 || comparison.isWorseThan(worst))
    std::tie(worst, worstSample) = std::pair(comparison, sample);
  if (actual.dims() != expected.dims() || actual.count() < 2 ||
      std::ranges::max(actual.dims()) != actual.count())
    return;
  std::vector<double> got = actual.toDoubles(), due = expected.toDoubles();
  ++ranked;
  sameTop += due[std::ranges::max_element(got) - got.begin()] == std::ranges::max(due);
}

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

} // namespace

CheckResult checkDataSet(const CheckRequest& request, const Path& folder) {
  std::vector<Path> samples = findSamples(folder);
  // The other words of -i hold for every sample.
  auto requestFor = [&](const Path& sample) {
    JobRequest own = request;
    std::ranges::replace(own.inputs, folder.string(), sample.string());
    return own;
  };
  Job job = startJob(requestFor(samples[0]), {.keepSymbols = true});
  std::vector<Tally> tallies(job.info.outputs.size());
  std::vector<std::string> differing;
  for (const Path& sample : samples) {
    Step step(format("checking sample {} of {}", &sample - samples.data() + 1, samples.size()));
    std::vector<Tensor> inputs =
        readInputs(requestFor(sample).inputs, job.info.inputs, request.pictures);
    std::vector<Tensor> actual = job.device.run(job.module, inputs, job.run);
    Evidence evidence{inputs, job.info, {}, request.tolerance};
    Findings findings;
    Expectations expected =
        request.expect.empty() ? askReference(request.file, job.options.value(), evidence, findings)
                               : readExpected(answerFor(sample, folder, request.expect),
                                              request.file, job.options, evidence);
    findings.outputs = compareOutputs(job.info.outputs, {actual.begin(), actual.end()}, expected,
                                      request.tolerance, "");
    for (const Finding& finding : findings.outputs) {
      size_t at = finding.position.value();
      tallies[at].name = finding.name;
      count(tallies[at], actual[at], expected[at].value().value, finding.comparison, sample);
    }
    if (findings.lowering || firstDifference(findings.outputs))
      differing.push_back(sample.string());
  }
  std::erase_if(tallies, [](const Tally& tally) { return tally.compared == 0; });
  CheckResult result{.dataSet = DataSet{samples.size(), differing, tallies}};
  if (!differing.empty())
    result.mismatch =
        Error(ErrorKind::Mismatch,
              format("{} of {} samples give other outputs than {}; the first is {}",
                     differing.size(), samples.size(),
                     request.expect.empty() ? "the reference" : quote(request.expect.string()),
                     quote(differing[0])),
              format("check that file alone, to find the layer; {}", kAllowIt));
  return result;
}

} // namespace wherry::session
