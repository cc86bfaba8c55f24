#include "compiler/reference/evaluate.h"

#include "base/error.h"
#include "compiler/graph/summary.h"
#include "compiler/reference/primitives.h"

#include <llvm/ADT/TypeSwitch.h>

namespace wherry::reference {

using namespace graph;

namespace {

Window boundWindow(Operation* op, const Bindings& bindings) {
  Window window = windowOf(op);
  for (Size& size : window.before)
    size = size.evaluate(bindings);
  return window;
}

Bindings bindInputs(Graph graph, const std::vector<Tensor>& inputs) {
  std::vector<TensorInfo> due = summarize(graph).inputs;
  if (inputs.size() != due.size())
    throw Error(format("the model takes {} inputs, but {} were given", due.size(), inputs.size()));
  std::vector<Dims> dims;
  dims.reserve(inputs.size());
  for (const Tensor& input : inputs)
    dims.push_back(input.dims());
  Bindings bindings = bindSymbols(due, dims);
  for (auto [input, info] : llvm::zip(inputs, due))
    if (input.type() != info.type || input.rank() != info.shape.size() ||
        input.dims() != wherry::evaluate(info.shape, bindings))
      throw Error(format("input {} is {} {}, but the model takes {} {}", quote(info.name),
                         nameOf(input.type()), toString(input.dims()), nameOf(info.type),
                         toString(info.shape)));
  return bindings;
}

} // namespace

Tensor evaluate(Operation* op, ArrayRef<Tensor> in, const Bindings& bindings) {
  DType type = dtypeOf(op->getResult(0));
  auto bound = [&](const Shape& sizes) { return wherry::evaluate(sizes, bindings); };
  Dims dims = bound(shapeOf(op->getResult(0)));
  return llvm::TypeSwitch<Operation*, Tensor>(op)
      .Case([&](ConstantOp op) { return *constantOf(op); })
      .Case([&](SizesOp op) { return Tensor::fromIntegers(type, dims, bound(op.getValues())); })
      .Case([&](IotaOp) { return Tensor::fromIntegers(type, dims, axesBetween(0, dims[0])); })
      .Case([&](ReshapeOp) { return in[0].reshaped(dims); })
      .Case([&](TransposeOp op) { return in[0].transposed(op.getOrder()); })
      .Case([&](SliceOp op) { return slice(in[0], bound(op.getStarts()), op.getSteps(), dims); })
      .Case([&](BroadcastOp) { return broadcast(in[0], dims); })
      .Case([&](ConcatOp op) { return concat(in, op.getAxis(), dims); })
      .Case([&](PadOp op) { return pad(in[0], in[1], bound(op.getBefore()), dims); })
      .Case([&](GatherOp op) { return gather(in[0], in[1], op.getAxis(), dims); })
      .Case([&](MapOp op) { return map(op.getFn(), in, type, dims); })
      .Case([&](ReduceOp op) { return reduce(op.getFn(), in[0], dims); })
      .Case([&](SoftmaxOp op) { return softmax(in[0], op.getAxis()); })
      .Case([&](NormalizeOp op) {
        return normalize(in[0], op.getAxis(), op.getEpsilon().convertToDouble());
      })
      .Case([&](MatMulOp) { return matmul(in[0], in[1], dims); })
      .Case([&](ConvOp op) {
        return conv(in[0], in[1], boundWindow(op, bindings), op.getGroups(), dims);
      })
      .Case([&](ConvTransposeOp op) {
        return convTranspose(in[0], in[1], boundWindow(op, bindings), op.getGroups(), dims);
      })
      .Case([&](PoolOp op) { return pool(op.getFn(), in[0], boundWindow(op, bindings), dims); })
      .Default([](Operation* op) -> Tensor {
        throw Error(format("{} is not a primitive", op->getName().getStringRef().str()));
      });
}

std::vector<Tensor> evaluate(Graph graph, const std::vector<Tensor>& inputs,
                             llvm::function_ref<void(Operation*, const Tensor&)> observe) {
  Bindings bindings = bindInputs(graph, inputs);
  struct Live {
    Tensor value;
    unsigned usesLeft;
  };
  llvm::DenseMap<Value, Live> live;
  for (auto [argument, input] : llvm::zip(graph.getArguments(), inputs))
    live[argument] = {input, argument.getNumUses()};
  auto takeOperands = [&](Operation& op) {
    std::vector<Tensor> operands;
    for (Value operand : op.getOperands()) {
      operands.push_back(live[operand].value);
      if (--live[operand].usesLeft == 0)
        live.erase(operand);
    }
    return operands;
  };

  for (Operation& op : graph.front().without_terminator()) {
    if (auto require = dyn_cast<RequireOp>(op)) {
      for (const Size& value : require.getValues())
        if (value.evaluate(bindings) < 0)
          throw Error(require.getMessage().str());
      continue;
    }
    Tensor result;
    try {
      result = evaluate(&op, takeOperands(op), bindings);
    } catch (const Error& error) {
      throw Error(format("node {}: {}", quote(nodeNameOf(&op)), error.what()), error.hint());
    }
    observe(&op, result);
    live[op.getResult(0)] = {result, op.getResult(0).getNumUses()};
  }
  return takeOperands(*graph.front().getTerminator());
}

} // namespace wherry::reference
