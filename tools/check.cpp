#include "tools/check.h"

#include "io/inputs.h"
#include "tools/report.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace wherry {
namespace {

/// More than 1, so that a wrong stride between the items of a batch shows.
constexpr int64_t kSeededBatch = 2;

Findings compareWithFile(Job& job, const Path& model, const Path& file,
                         const Tolerance& tolerance) {
  std::vector<std::optional<Tensor>> expected = readOutputs({file.string()}, job.info.outputs);
  std::vector<Tensor> outputs = job.device.run(job.module, job.inputs, job.run);
  Findings findings{.outputs = compareOutputs(job.info.outputs, {outputs.begin(), outputs.end()},
                                              expected, tolerance, file.string())};
  if (firstDifference(findings.outputs) && job.options && !job.info.layers.empty()) {
    Findings own = compareWithReference(job, model, tolerance);
    findings.layers = own.layers;
    if (const Finding* output = firstDifference(own.outputs))
      findings.layers.push_back({output->name, "an output", output->comparison});
  }
  return findings;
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

void checkRun(const CheckFlags& flags, const Path& page) {
  const Path &file = flags.job.file, &expect = flags.expect;
  Job job = startJob(flags.job,
                     {.seededBatch = expect.empty() ? std::optional(kSeededBatch) : std::nullopt,
                      .keepSymbols = true});
  Tolerance tolerance = toleranceFor(job, flags.tolerance);
  Findings findings;
  try {
    findings = expect.empty() ? compareWithReference(job, file, tolerance)
                              : compareWithFile(job, file, expect, tolerance);
  } catch (const Error& error) {
    failToRun(job, error);
  }
  if (!page.empty())
    writePage(reportOf(job, file, findings), page);
  const Finding *layer = firstDifference(findings.layers),
                *output = firstDifference(findings.outputs);
  print(findings, flags.json);

  std::string hint = kAllowIt;
  if (layer)
    throw Error(format("the first layer that differs from the reference is {} ({})\n  {}",
                       quote(layer->name), layer->detail, layer->comparison.difference),
                hint + "; otherwise this is a fault in Wherry or in the device");
  if (output && !expect.empty() && job.options && !job.info.layers.empty())
    hint =
        "every layer matches the reference: was that file made from this model and these inputs?";
  if (output)
    throw Error(format("the output {} differs from {}\n  {}", quote(output->name),
                       expect.empty() ? "the reference" : quote(expect.string()),
                       output->comparison.difference),
                hint);
}

} // namespace

int checkCommand(CommandLine& line) {
  CheckFlags flags;
  Path page;
  flags.job.declare(line);
  line.option("--expect", "OUT.npz", flags.expect, "Compare the outputs with these instead");
  line.option("--actual", "[NAME=]FILE", flags.actual,
              "Judge outputs that were dumped elsewhere, and run nothing");
  line.option("--rtol", "R", flags.tolerance.relative,
              "Allow R times a tensor's largest magnitude (1e-4)");
  line.option("--atol", "A", flags.tolerance.absolute, "Allow an error of A, in integers too");
  line.option("--report", "OUT.html", page, "Draw error and time by layer, and the arena");
  line.flag("--json", flags.json, "Print JSON");
  line.parse();
  const Path& file = flags.job.file;
  requireWithin(flags.tolerance.relative, 0, INFINITY, "--rtol");
  requireWithin(flags.tolerance.absolute, 0, INFINITY, "--atol");
  requireDestination(page, "--report", ".html", file);
  if (flags.expect.empty() && isCompiled(file))
    throw Error(format("{} is a module, and the reference needs a model", quote(file.string())),
                "give the model, or give inputs with -i and their outputs with --expect");

  auto folder = std::ranges::find_if(flags.job.inputs, [](const std::string& word) {
    std::error_code ignored;
    return std::filesystem::is_directory(word, ignored);
  });
  bool ofFolder = folder != flags.job.inputs.end();
  if (std::ranges::count(std::array{!flags.actual.empty(), ofFolder, !page.empty()}, true) > 1)
    throw UsageError("--actual, --report and a folder of inputs do not go together",
                     "give one of them");
  if (!flags.actual.empty())
    checkDump(flags);
  else if (ofFolder)
    checkDataSet(flags, *folder);
  else
    checkRun(flags, page);
  return 0;
}

} // namespace wherry
