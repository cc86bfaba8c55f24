#include "compiler/graph/summary.h"

namespace wherry::graph {

Size macsOf(Operation* op) {
  auto perChannel = [](Value filter) {
    return product(std::span<const Size>(shapeOf(filter)).subspan(1));
  };
  if (auto layer = dyn_cast<LayerOp>(op))
    return layer.getAnchor() ? macsOf(layer.getAnchor()) : 0;
  if (auto matmul = dyn_cast<MatMulOp>(op))
    return countOf(matmul) * shapeOf(matmul.getLeft()).back();
  if (auto conv = dyn_cast<ConvOp>(op))
    return countOf(conv) * perChannel(conv.getFilter());
  if (auto conv = dyn_cast<ConvTransposeOp>(op))
    return countOf(conv.getInput()) * perChannel(conv.getFilter());
  return 0;
}

ModuleInfo summarize(Graph graph) {
  auto describe = [](mlir::StringAttr name, Value value) {
    return TensorInfo{name ? name.str() : "", dtypeOf(value), shapeOf(value)};
  };
  ModuleInfo info;
  for (auto [at, input] : llvm::enumerate(graph.getArguments()))
    info.inputs.push_back(
        describe(graph.getArgAttrOfType<mlir::StringAttr>(at, kNameAttribute), input));
  for (auto [at, output] : llvm::enumerate(graph.front().getTerminator()->getOperands()))
    info.outputs.push_back(
        describe(graph.getResultAttrOfType<mlir::StringAttr>(at, kNameAttribute), output));
  for (Operation& op : graph.front())
    info.macs += macsOf(&op);
  return info;
}

} // namespace wherry::graph
