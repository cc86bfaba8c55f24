#include "session/check/findings.h"

#include <algorithm>

namespace wherry::session {

const Finding* firstDifference(const std::vector<Finding>& findings) {
  auto found = std::ranges::find_if(findings, [](auto& f) { return !f.comparison.agrees(); });
  return found == findings.end() ? nullptr : &*found;
}

Findings compareWithReference(Job& job, const Path& model, const Tolerance& tolerance) {
  std::set<int64_t> origins;
  for (const LayerInfo& layer : job.info.layers)
    if (layer.origin)
      origins.insert(*layer.origin);
  CompilerReply reference = driver::evaluateReference(model, *job.options, job.inputs, origins);

  // Both sides keep the last result of a layer that runs several times.
  std::map<size_t, std::vector<std::byte>> results;
  auto observe = [&](size_t index, std::span<const std::byte> memory) {
    if (job.info.layers.at(index).origin)
      results[index].assign(memory.begin(), memory.end());
    return true;
  };
  std::vector<Tensor> outputs = job.device.run(job.module, job.inputs, job.run, observe);

  Findings findings;
  for (const auto& [index, memory] : results) {
    const LayerInfo& layer = job.info.layers[index];
    auto expected = reference.byOrigin.find(*layer.origin);
    // After a difference, branches and sizes that depend on data may differ too.
    if (expected == reference.byOrigin.end() ||
        (isLate(layer.shape) && firstDifference(findings.layers)))
      continue;
    Tensor actual = layerValue(layer, memory, reference.bindings).recoded(expected->second.type());
    if (actual.count() == expected->second.count())
      actual = actual.reshaped(expected->second.dims());
    findings.layers.push_back({layer.name, format("{}, {}", layer.operations, layer.schedule),
                               compare(actual, expected->second, tolerance), index});
  }
  for (size_t i = 0; i < outputs.size(); ++i)
    findings.outputs.push_back({job.info.outputs.at(i).name, "",
                                compare(outputs[i], reference.outputs.at(i), tolerance), i});
  return findings;
}

std::vector<Finding> compareOutputs(const std::vector<TensorInfo>& outputs,
                                    const std::vector<std::optional<Tensor>>& actual,
                                    const std::vector<std::optional<Tensor>>& expected,
                                    const Tolerance& tolerance, const std::string& source) {
  std::vector<Finding> findings;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<Tensor>&got = actual.at(i), &due = expected.at(i);
    if (got && due)
      findings.push_back({outputs[i].name, "", compare(*got, *due, tolerance), i});
    else if (!source.empty())
      note(format("{} has no value for the output {}, so that is not checked", quote(source),
                  quote(outputs[i].name)));
  }
  return findings;
}

} // namespace wherry::session
