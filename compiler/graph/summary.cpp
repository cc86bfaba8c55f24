#include "compiler/graph/summary.h"

#include <llvm/ADT/SetVector.h>

namespace wherry::graph {

namespace {

constexpr const char *kScale = "graph.scale", *kZeroPoint = "graph.zero_point",
                     *kInitial = "graph.initial", *kChannels = "graph.channels";

/// What an argument or a result has besides its type.
mlir::DictionaryAttr attributesOf(mlir::Builder builder, const TensorInfo& tensor) {
  mlir::NamedAttrList all;
  all.set(kNameAttribute, builder.getStringAttr(tensor.name));
  if (tensor.quantization) {
    all.set(kScale, builder.getF64FloatAttr(tensor.quantization->scale));
    all.set(kZeroPoint, builder.getI64IntegerAttr(tensor.quantization->zeroPoint));
  }
  if (tensor.initial)
    all.set(kInitial, builder.getDenseI8ArrayAttr(
                          {tensor.initial->data<int8_t>(), tensor.initial->bytes().size()}));
  if (!tensor.channels.empty())
    all.set(kChannels, builder.getStringAttr(tensor.channels));
  return all.getDictionary(builder.getContext());
}

TensorInfo describe(Value value, mlir::DictionaryAttr attributes) {
  TensorInfo tensor{"", dtypeOf(value), shapeOf(value)};
  if (!attributes)
    return tensor;
  if (auto name = attributes.getAs<mlir::StringAttr>(kNameAttribute))
    tensor.name = name.str();
  auto scale = attributes.getAs<mlir::FloatAttr>(kScale);
  auto zero = attributes.getAs<mlir::IntegerAttr>(kZeroPoint);
  if (scale && zero)
    tensor.quantization = {scale.getValueAsDouble(), zero.getInt()};
  if (auto initial = attributes.getAs<mlir::DenseI8ArrayAttr>(kInitial))
    tensor.initial = Tensor::fromBytes(tensor.type, evaluate(tensor.shape),
                                       std::as_bytes(std::span(initial.getRawData())));
  if (auto channels = attributes.getAs<mlir::StringAttr>(kChannels))
    tensor.channels = channels.str();
  return tensor;
}

Size macsOfOneRound(Operation* op) {
  auto perChannel = [](Value filter) {
    return product(std::span<const Size>(shapeOf(filter)).subspan(1));
  };
  if (auto layer = dyn_cast<LayerOp>(op)) {
    Size macs;
    for (Operation& inner : *layer.getBody())
      macs += macsOfOneRound(&inner);
    return macs;
  }
  if (auto scaled = dyn_cast<ScaledMatMulOp>(op))
    return countOf(scaled) * sizeOf(scaled.getCodes(), 1);
  // As if every query saw every key.
  if (auto attention = dyn_cast<AttentionOp>(op))
    return (countOf(attention.getQueries()) + countOf(attention)) * sizeOf(attention.getKeys(), 2);
  if (isa<MatMulOp>(op))
    return countOf(op->getResult(0)) * shapeOf(op->getOperand(0)).back();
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
    names.push_back(attributesOf(builder, input));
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
      names, [&](const std::string& name) { return attributesOf(builder, {name}); }));
}

void describeResults(Graph graph, const std::vector<TensorInfo>& outputs) {
  graph.setAllResultAttrs(llvm::map_to_vector(outputs, [&](const TensorInfo& output) {
    return attributesOf(mlir::Builder(graph), output);
  }));
}

void replaceInput(Graph graph, unsigned number, const TensorInfo& input,
                  llvm::function_ref<Value(Value)> convert) {
  mlir::Block& body = graph.front();
  mlir::Type type = tensorType(graph.getContext(), input.type, input.shape);
  Value old = body.getArgument(number);
  old.replaceAllUsesWith(convert(body.insertArgument(number + 1, type, graph.getLoc())));
  body.eraseArgument(number);
  mlir::Builder builder(graph);
  graph.setType(builder.getFunctionType(body.getArgumentTypes(), graph.getResultTypes()));
  graph.setArgAttrs(number, attributesOf(builder, input));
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
  ModuleInfo info;
  for (auto [at, input] : llvm::enumerate(graph.getArguments()))
    info.inputs.push_back(describe(input, graph.getArgAttrDict(at)));
  for (auto [at, output] : llvm::enumerate(graph.front().getTerminator()->getOperands()))
    info.outputs.push_back(describe(output, graph.getResultAttrDict(at)));
  for (Operation* op : operationsOf(graph))
    info.macs += macsOf(op);
  return info;
}

} // namespace wherry::graph
