// Runs a whole graph: its order, its control flow and its symbols.
#include "base/error.h"
#include "compiler/graph/summary.h"
#include "compiler/reference/estimate.h"
#include "compiler/reference/evaluate.h"
#include "compiler/reference/primitives.h"

namespace wherry::reference {

using namespace graph;

namespace {

using Estimates = std::vector<Estimate>;
using Observer = llvm::function_ref<void(Operation*, Estimate&)>;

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

Estimate stacked(const Estimates& slices, DType type, const Dims& dims) {
  if (slices.empty())
    return {Tensor(type, dims)};
  std::vector<Tensor> values, errors;
  for (const Estimate& slice : slices) {
    values.push_back(slice.value.reshaped(join({1}, slice.value.dims())));
    errors.push_back(errorOf(slice).reshaped(values.back().dims()));
  }
  return {concat(values, 0, dims), concat(errors, 0, dims),
          llvm::any_of(slices, [](const Estimate& slice) { return slice.tied; })};
}

class Interpreter {
public:
  Interpreter(Bindings& bindings, const Arithmetic& arithmetic, Observer observe)
      : bindings_(bindings), arithmetic_(arithmetic), observe_(observe) {}

  Estimates run(mlir::Block& block, const Estimates& arguments) {
    define(block.getArguments(), arguments);
    for (Operation& op : block.without_terminator()) {
      if (auto require = dyn_cast<RequireOp>(op)) {
        for (const Size& value : require.getValues())
          if (value.evaluate(bindings_) < 0)
            throw Error(require.getMessage().str());
      } else if (auto measure = dyn_cast<MeasureOp>(op)) {
        Shape symbols = measure.getDefines();
        Dims values = take(op)[0].value.toIntegers();
        for (auto [symbol, value] : llvm::zip(symbols, values))
          valueOf(symbol) = std::clamp(value, symbol.range().low, symbol.range().high);
      } else if (auto branch = dyn_cast<IfOp>(op)) {
        define(op.getResults(), runBranch(branch));
      } else if (auto loop = dyn_cast<LoopOp>(op)) {
        define(op.getResults(), runLoop(loop));
      } else {
        define(op.getResults(), {runPrimitive(op)});
      }
    }
    return take(*block.getTerminator());
  }

private:
  struct Live {
    Estimate value;
    unsigned usesLeft;
  };

  int64_t& valueOf(const Size& symbol) { return bindings_[symbol.asSymbol()->name]; }

  void define(mlir::ValueRange values, const Estimates& tensors) {
    for (auto [value, tensor] : llvm::zip_equal(values, tensors))
      live_[value] = {tensor, value.getNumUses()};
  }

  /// A use from inside control flow may come again, so only the others bring a tensor's end nearer.
  Estimates take(Operation& op) {
    Estimates operands;
    for (Value operand : op.getOperands()) {
      operands.push_back(live_[operand].value);
      if (operand.getParentBlock() == op.getBlock() && --live_[operand].usesLeft == 0)
        live_.erase(operand);
    }
    return operands;
  }

  Estimate runPrimitive(Operation& op) {
    Estimate result;
    try {
      result = estimate(&op, take(op), bindings_, arithmetic_);
    } catch (const Error& error) {
      throw Error(format("node {}: {}", quote(nodeNameOf(&op)), error.what()), error.hint());
    }
    observe_(&op, result);
    return result;
  }

  void assign(Operation* op, mlir::ValueRange passed, bool isLaterRound = false) {
    Bindings before = bindings_;
    for (const auto& [symbol, size, ofStack] : assignmentsOf(op, passed)) {
      if (ofStack && isLaterRound && valueOf(symbol) != size.evaluate(before))
        throw Error(format("node {}: {}", quote(nodeNameOf(op)), kSliceChanged));
      valueOf(symbol) = size.evaluate(before);
    }
  }

  Estimates runBranch(IfOp op) {
    mlir::Block& block = op->getRegion(take(*op)[0].value.getInteger(0) ? 0 : 1).front();
    Estimates results = run(block, {});
    assign(op, block.getTerminator()->getOperands());
    return results;
  }

  Estimates runLoop(LoopOp op) {
    Estimates carried = take(*op);
    size_t count = carried.size();
    std::vector<Estimates> stacks(op.getNumResults() - count);
    for (const Size& symbol : op.getDefines())
      valueOf(symbol) = 0;
    assign(op, op.getInitial());
    int64_t trips = op.getTrips()[0].evaluate(bindings_);
    for (int64_t round = 0;
         round < trips && (!op.getConditional() || carried[0].value.getInteger(0));) {
      carried = run(*op.getBody(), carried);
      for (auto [stack, slice] : llvm::zip(stacks, llvm::drop_begin(carried, count)))
        stack.push_back(slice);
      carried.resize(count);
      assign(op, op.getBody()->getTerminator()->getOperands(), round > 0);
      valueOf(op.getRound()) = ++round;
    }
    for (auto [stack, result] : llvm::zip(stacks, op.getResults().drop_front(count)))
      carried.push_back(
          stacked(stack, dtypeOf(result), wherry::evaluate(shapeOf(result), bindings_)));
    return carried;
  }

  Bindings& bindings_;
  Arithmetic arithmetic_;
  Observer observe_;
  llvm::DenseMap<Value, Live> live_;
};

} // namespace

Estimates estimate(Graph graph, const std::vector<Tensor>& inputs, Bindings& bindings,
                   const Arithmetic& arithmetic, Observer observe) {
  bindings.merge(bindInputs(graph, inputs));
  Estimates arguments(inputs.size());
  for (auto [argument, input] : llvm::zip(arguments, inputs))
    argument.value = input;
  return Interpreter(bindings, arithmetic, observe).run(graph.front(), arguments);
}

std::vector<Tensor> evaluate(Graph graph, const std::vector<Tensor>& inputs, Bindings& bindings,
                             llvm::function_ref<void(Operation*, const Tensor&)> observe) {
  std::vector<Tensor> outputs;
  for (const Estimate& output : estimate(graph, inputs, bindings, {},
                                         [&](Operation* op, Estimate& x) { observe(op, x.value); }))
    outputs.push_back(output.value);
  return outputs;
}

} // namespace wherry::reference
