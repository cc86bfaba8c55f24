#include "compiler/evaluate.h"

#include "compiler/graph/rows.h"
#include "compiler/import/mlir/model.h"
#include "compiler/pipeline.h"
#include "compiler/reference/evaluate.h"

namespace wherry {

ReferenceValues evaluateReference(const Path& path, const CompileOptions& options,
                                  const std::vector<Tensor>& inputs,
                                  const std::set<int64_t>& origins) {
  Model model(path, options);
  if (isHandwritten(model.graph()))
    throw Error(
        format("{} is compiled as it is written, so there is no reference to compare it with",
               quote(path.string())),
        "give inputs with -i, and the outputs that they should have with --expect OUT.npz");
  model.simplify(options);
  ReferenceValues values;
  std::map<int64_t, Dims> wanted;
  for (int64_t origin : origins)
    wanted[graph::wholeOrigin(origin)].push_back(origin);
  auto observe = [&](Operation* op, const Tensor& result) {
    for (int64_t origin : wanted[graph::originOf(op).value_or(-1)])
      values.byOrigin[origin] = graph::rowsOfOrigin(result, origin);
  };
  values.outputs = reference::evaluate(model.graph(), inputs, values.bindings, observe);
  return values;
}

SelfTest planSelfTest(const Path& path, const CompileOptions& options, Graph graph,
                      const ModuleInfo& info) {
  std::set<int64_t> origins;
  for (const LayerInfo& layer : info.layers)
    if (layer.origin)
      origins.insert(*layer.origin);
  ReferenceValues reference = evaluateReference(path, options, options.selfTest, origins);
  SelfTest test{options.selfTest};
  for (graph::LayerOp layer : graph::operationsOf<graph::LayerOp>(graph)) {
    if (graph::countOf(layer) == 0)
      continue;
    auto value = reference.byOrigin.find(info.layers[test.results.size()].origin.value_or(-1));
    // The reference has only the last round of a loop.
    bool known = value != reference.byOrigin.end() && !layer->getParentOfType<graph::LoopOp>();
    test.results.push_back(known ? std::optional(value->second) : std::nullopt);
  }
  return test;
}

} // namespace wherry
