#include "session/check/findings.h"

#include "base/module/seed.h"
#include "io/inputs.h"

#include <algorithm>

namespace wherry::session {

/// Of a layer in a loop. The later rounds are judged by what follows them.
constexpr size_t kMostRounds = 4096;

const Finding* firstDifference(const std::vector<Finding>& findings) {
  auto found = std::ranges::find_if(findings, [](auto& f) { return !f.comparison.agrees(); });
  return found == findings.end() ? nullptr : &*found;
}

Findings compareWithReference(Job& job, const Path& model, const Tolerance& tolerance) {
  Evidence evidence{job.inputs, job.info, {}, tolerance};
  auto observe = [&](size_t index, std::span<const std::byte> memory) {
    const LayerInfo& layer = job.info.layers.at(index);
    if (layer.origin && evidence.results[index].size() < kMostRounds)
      evidence.results[index].push_back(
          hasLateLayout(layer) ? Tensor::fromBytes(DType::U8, {std::ssize(memory)}, memory)
                               : layerValue(layer, memory, job.bindings));
    return true;
  };
  // A run that outgrows its arena starts again, and would show the early rounds of a loop twice.
  if (!job.info.arenaBytes)
    job.device.run(job.module, job.inputs, job.run);
  std::vector<Tensor> outputs = job.device.run(job.module, job.inputs, job.run, observe);
  Findings findings;
  Expectations expected = askReference(model, job.options.value(), std::move(evidence), findings);
  findings.layersNotCompared = job.info.layers.size() - findings.layers.size();
  findings.outputs =
      compareOutputs(job.info.outputs, {outputs.begin(), outputs.end()}, expected, tolerance, "");
  return findings;
}

Expectations askReference(const Path& model, const CompileOptions& options, Evidence evidence,
                          Findings& findings) {
  evidence.wantsAudit = true;
  Verdict verdict = driver::judge(model, options, evidence);
  for (const auto& [index, comparison] : verdict.comparisons) {
    const LayerInfo& layer = evidence.module.layers.at(index);
    findings.layers.push_back(
        {layer.name, format("{}, {}", layer.operations, layer.schedule), comparison, index});
  }
  if (!verdict.stray.agrees())
    findings.lowering = Finding{verdict.strayNode, "", verdict.stray};
  return {verdict.outputs.begin(), verdict.outputs.end()};
}

Expectations readExpected(const Path& file, const Path& model,
                          const std::optional<CompileOptions>& options, const Evidence& evidence) {
  Expectations expected;
  for (const std::optional<Tensor>& value : readOutputs({file.string()}, evidence.module.outputs))
    expected.push_back(value ? std::optional(Expected{*value}) : std::nullopt);
  if (!options || evidence.tolerance.relative || evidence.tolerance.absolute)
    return expected;
  try {
    Verdict verdict = driver::judge(model, *options, evidence);
    for (size_t i = 0; i < expected.size(); ++i)
      if (std::optional<Expected>& output = expected[i])
        output->bounds = verdict.outputs.at(i).bounds;
  } catch (const Error& error) {
    // Handwritten code has no reference, which is a reason to give --expect.
    if (error.kind() == ErrorKind::Crash || error.kind() == ErrorKind::Cancelled)
      throw;
  }
  return expected;
}

std::optional<Error> mismatchOf(const Findings& findings, const Path& expect,
                                const std::string& hint) {
  if (const Finding* layer = firstDifference(findings.layers))
    return Error(ErrorKind::Mismatch,
                 format("the first layer that differs from the reference is {} ({})\n  {}",
                        quote(layer->name), layer->detail, layer->comparison.difference),
                 format("{}; otherwise this is a fault in Wherry or in the device", kAllowIt));
  if (findings.lowering)
    return Error(ErrorKind::Mismatch,
                 format("the quantised lowering of {} differs from the model as imported\n  {}",
                        quote(findings.lowering->name), findings.lowering->comparison.difference),
                 "this is a fault in Wherry: please report it, with the model");
  if (const Finding* output = firstDifference(findings.outputs))
    return Error(ErrorKind::Mismatch,
                 format("the output {} differs from {}\n  {}", quote(output->name),
                        expect.empty() ? "the reference" : quote(expect.string()),
                        output->comparison.difference),
                 hint);
  return std::nullopt;
}

std::vector<Finding> compareOutputs(const std::vector<TensorInfo>& outputs,
                                    const std::vector<std::optional<Tensor>>& actual,
                                    const Expectations& expected, const Tolerance& tolerance,
                                    const std::string& source) {
  std::vector<Finding> findings;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<Tensor>& got = actual.at(i);
    const std::optional<Expected>& due = expected.at(i);
    if (got && due)
      findings.push_back({outputs[i].name, "", compare(*got, *due, tolerance), i});
    else if (!source.empty() && outputs[i].name != kSeedOutput)
      note(format("{} has no value for the output {}, so that is not checked", quote(source),
                  quote(outputs[i].name)));
  }
  return findings;
}

} // namespace wherry::session
