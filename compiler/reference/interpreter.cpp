// Runs a whole graph: its order, its control flow and its symbols.
#include "base/error.h"
#include "compiler/graph/summary.h"
#include "compiler/reference/evaluate.h"
#include "compiler/reference/primitives.h"

namespace wherry::reference {

using namespace graph;

namespace {

using Tensors = std::vector<Tensor>;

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

class Interpreter {
public:
  Interpreter(Bindings& bindings, llvm::function_ref<void(Operation*, const Tensor&)> observe)
      : bindings_(bindings), observe_(observe) {}

  Tensors run(mlir::Block& block, const Tensors& arguments) {
    define(block.getArguments(), arguments);
    for (Operation& op : block.without_terminator()) {
      if (auto require = dyn_cast<RequireOp>(op)) {
        for (const Size& value : require.getValues())
          if (value.evaluate(bindings_) < 0)
            throw Error(require.getMessage().str());
      } else if (auto measure = dyn_cast<MeasureOp>(op)) {
        Shape symbols = measure.getDefines();
        Dims values = take(op)[0].toIntegers();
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
    Tensor value;
    unsigned usesLeft;
  };

  int64_t& valueOf(const Size& symbol) { return bindings_[symbol.asSymbol()->name]; }

  void define(mlir::ValueRange values, const Tensors& tensors) {
    for (auto [value, tensor] : llvm::zip_equal(values, tensors))
      live_[value] = {tensor, value.getNumUses()};
  }

  /// A use from inside control flow may come again, so only the others bring a tensor's end nearer.
  Tensors take(Operation& op) {
    Tensors operands;
    for (Value operand : op.getOperands()) {
      operands.push_back(live_[operand].value);
      if (operand.getParentBlock() == op.getBlock() && --live_[operand].usesLeft == 0)
        live_.erase(operand);
    }
    return operands;
  }

  Tensor runPrimitive(Operation& op) {
    Tensor result;
    try {
      result = evaluate(&op, take(op), bindings_);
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

  Tensors runBranch(IfOp op) {
    mlir::Block& block = op->getRegion(take(*op)[0].getInteger(0) ? 0 : 1).front();
    Tensors results = run(block, {});
    assign(op, block.getTerminator()->getOperands());
    return results;
  }

  Tensors runLoop(LoopOp op) {
    Tensors carried = take(*op);
    size_t count = carried.size();
    std::vector<Tensors> stacks(op.getNumResults() - count);
    for (const Size& symbol : op.getDefines())
      valueOf(symbol) = 0;
    assign(op, op.getInitial());
    int64_t trips = op.getTrips()[0].evaluate(bindings_);
    for (int64_t round = 0; round < trips && (!op.getConditional() || carried[0].getInteger(0));) {
      carried = run(*op.getBody(), carried);
      for (auto [stack, slice] : llvm::zip(stacks, llvm::drop_begin(carried, count)))
        stack.push_back(slice.reshaped(join({1}, slice.dims())));
      carried.resize(count);
      assign(op, op.getBody()->getTerminator()->getOperands(), round > 0);
      valueOf(op.getRound()) = ++round;
    }
    for (auto [stack, result] : llvm::zip(stacks, op.getResults().drop_front(count))) {
      Dims dims = wherry::evaluate(shapeOf(result), bindings_);
      carried.push_back(stack.empty() ? Tensor(dtypeOf(result), dims) : concat(stack, 0, dims));
    }
    return carried;
  }

  Bindings& bindings_;
  llvm::function_ref<void(Operation*, const Tensor&)> observe_;
  llvm::DenseMap<Value, Live> live_;
};

} // namespace

Tensors evaluate(Graph graph, const Tensors& inputs, Bindings& bindings,
                 llvm::function_ref<void(Operation*, const Tensor&)> observe) {
  bindings = bindInputs(graph, inputs);
  return Interpreter(bindings, observe).run(graph.front(), inputs);
}

} // namespace wherry::reference
