#include "driver/compiler.h"
#include "quantize/steps.h"

#include <algorithm>
#include <cmath>

namespace wherry::quantize {
namespace {

/// The nodes that are left out and work on what comes of floats, by operator.
std::map<std::string, int> floatOperatorsOf(const Draft& draft, const Plan& plan,
                                            const Types& types) {
  std::set<std::string> floats;
  for (const auto& [name, info] : types)
    if (isFloat(info.type))
      floats.insert(name);
  for (const auto& [name, _] : plan.gridOwners)
    floats.insert(name);
  std::map<std::string, int> counts;
  for (int at = 0; at < draft.graph().node_size(); ++at) {
    const Node& node = draft.graph().node(at);
    bool readsFloats = false;
    forEachRead(node, [&](const std::string& name) { readsFloats |= floats.contains(name); });
    if (plan.roles[at] == Role::Float && readsFloats && node.op_type() != "Shape") {
      ++counts[node.op_type()];
      floats.insert(node.output().begin(), node.output().end());
    }
  }
  return counts;
}

} // namespace

double Loss::decibels() const {
  double ratio = noise == 0 ? INFINITY : 10 * std::log10(signal / noise);
  return std::isnan(ratio) ? -INFINITY : ratio;
}

Report quantizeModel(const Path& model, const Options& options, const Path& output) {
  PendingFile file(output);
  // The compiler reads the file first, and holds it to the limits on size.
  std::vector<TensorInfo> inputs = driver::describeInputs(model, options.compile);
  Draft draft(model);
  refuseQuantized(draft, model);
  Measurer measurer(model, inputs, options);
  foldWeights(draft);
  Types types = measurer.describe(draft, tensorsToDescribe(draft));
  upgradeOpset(draft, types);
  foldChannelScales(draft);
  Plan plan = makePlan(draft, types, options);
  if (std::ranges::count(plan.roles, Role::Weighted) == 0)
    throw Error(
        format("{} has nothing to quantise", quote(model.string())),
        "it needs a float32 convolution or matrix product outside control flow and functions");
  Grids grids = measurer.calibrate(draft, plan);

  Report report{.layers = measurer.layerLosses(draft, plan, grids),
                .comparedSamples = measurer.comparedSamples(),
                .floatOperators = floatOperatorsOf(draft, plan, types)};
  Draft compared = draft;
  writeQdq(compared, plan, grids, /*integerIo=*/false);
  report.outputs = measurer.outputLosses(compared);
  for (const auto* values : {&draft.graph().input(), &draft.graph().output()})
    for (const onnx::ValueInfoProto& value : *values)
      if (options.integerIo && grids.contains(value.name()))
        report.edges.emplace_back(value.name(), grids[value.name()]);

  writeQdq(draft, plan, grids, options.integerIo);
  std::string bytes = draft.serialized();
  report.bytes = bytes.size();
  file.append(bytes);
  file.commit();
  return report;
}

} // namespace wherry::quantize
