#include "compiler/graph/summary.h"

#include <llvm/ADT/SetVector.h>

namespace wherry::graph {

namespace {

mlir::DictionaryAttr nameAttribute(mlir::Builder& builder, const std::string& name) {
  return builder.getDictionaryAttr(
      builder.getNamedAttr(kNameAttribute, builder.getStringAttr(name)));
}

Size macsOfOneRound(Operation* op) {
  auto perChannel = [](Value filter) {
    return product(std::span<const Size>(shapeOf(filter)).subspan(1));
  };
  if (auto layer = dyn_cast<LayerOp>(op))
    return layer.getAnchor() ? macsOfOneRound(layer.getAnchor()) : 0;
  if (auto matmul = dyn_cast<MatMulOp>(op))
    return countOf(matmul) * shapeOf(matmul.getLeft()).back();
  if (auto conv = dyn_cast<ConvOp>(op))
    return countOf(conv) * perChannel(conv.getFilter());
  if (auto conv = dyn_cast<ConvTransposeOp>(op))
    return countOf(conv.getInput()) * perChannel(conv.getFilter());
  return 0;
}

} // namespace

Graph startGraph(mlir::ModuleOp module, const std::vector<TensorInfo>& inputs) {
  auto builder = mlir::OpBuilder::atBlockEnd(module.getBody());
  llvm::SmallVector<mlir::Type> types;
  llvm::SmallVector<mlir::DictionaryAttr> names;
  for (const TensorInfo& input : inputs) {
    types.push_back(tensorType(module.getContext(), input.type, input.shape));
    names.push_back(nameAttribute(builder, input.name));
  }
  auto graph = Graph::create(builder, module.getLoc(), "main", builder.getFunctionType(types, {}));
  graph.setAllArgAttrs(names);
  graph.addEntryBlock();
  return graph;
}

void finishGraph(Graph graph, ArrayRef<Value> outputs, const std::vector<std::string>& names) {
  auto builder = mlir::OpBuilder::atBlockEnd(&graph.front());
  mlir::func::ReturnOp::create(builder, graph.getLoc(), outputs);
  graph.setType(
      builder.getFunctionType(graph.getArgumentTypes(), mlir::ValueRange(outputs).getTypes()));
  graph.setAllResultAttrs(llvm::map_to_vector(
      names, [&](const std::string& name) { return nameAttribute(builder, name); }));
}

std::vector<std::string> inputsBehind(Value value) {
  std::vector<std::string> names;
  llvm::SetVector<Value> reached;
  reached.insert(value);
  for (size_t next = 0; next < reached.size(); ++next) {
    auto argument = dyn_cast<mlir::BlockArgument>(reached[next]);
    Operation* op = argument ? argument.getOwner()->getParentOp() : reached[next].getDefiningOp();
    if (auto graph = dyn_cast<Graph>(op))
      names.push_back(
          graph.getArgAttrOfType<mlir::StringAttr>(argument.getArgNumber(), kNameAttribute).str());
    else if (!argument)
      op->walk([&](Operation* part) { reached.insert_range(part->getOperands()); });
  }
  return names;
}

Size macsOf(Operation* op) {
  Size macs = macsOfOneRound(op);
  for (auto loop = op->getParentOfType<LoopOp>(); loop; loop = loop->getParentOfType<LoopOp>())
    macs *= loop.getConditional() ? loop.getRound() : loop.getTrips()[0];
  return macs.isLate() ? 0 : macs;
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
  for (Operation* op : operationsOf(graph))
    info.macs += macsOf(op);
  return info;
}

} // namespace wherry::graph
