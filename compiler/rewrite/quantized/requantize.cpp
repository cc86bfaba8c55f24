// Each quantize is pulled towards the inputs, through whatever only moves or picks elements, until
// it meets something that integers can compute: a table, a softmax or a weighted sum. Rounding
// keeps order, so it commutes with all of those. If it meets none, it stays where it is.
#include "compiler/rewrite/quantized/softmax.h"
#include "compiler/rewrite/quantized/steps.h"
#include "compiler/rewrite/quantized/sums.h"
#include "compiler/rewrite/quantized/tables.h"

#include <llvm/Support/SaveAndRestore.h>

namespace wherry::graph {
namespace {

/// The limits of the search from one quantize.
constexpr int kMaxDepth = 32, kMaxVisits = 4096;

std::optional<Fn> functionOf(Operation* op) {
  auto fn = isa<MapOp, PoolOp, ReduceOp>(op) ? op->getAttrOfType<FnAttr>("fn") : nullptr;
  return fn ? std::optional(fn.getValue()) : std::nullopt;
}

/// Whether each element of the result is an element of a float operand.
bool onlyPicks(Operation* op) {
  std::optional<Fn> fn = functionOf(op);
  return isView(op) || isa<ConcatOp, PadOp, GatherOp>(op) || fn == Fn::Max || fn == Fn::Min ||
         fn == Fn::Select;
}

std::optional<Grid> gridOf(MapOp quantize) {
  std::optional<Reals> scale = Reals::of(quantize.getOperand(1));
  std::optional<Reals> zero = Reals::of(quantize.getOperand(2));
  if (!scale || !zero || scale->least() <= 0 || !isNarrow(quantize.getResult()))
    return std::nullopt;
  return Grid{*scale, *zero, dtypeOf(quantize)};
}

/// Steps back over the clamps and casts that give `x`, and leaves their limits in `grid`.
Value beforeClamps(Value x, Grid& grid) {
  for (;;) {
    x = beforeFloatCasts(x);
    MapOp clamp = mapOf(x, Fn::Max) ? mapOf(x, Fn::Max) : mapOf(x, Fn::Min);
    std::optional<double> limit = clamp ? scalarOf(clamp.getOperand(1)) : std::nullopt;
    if (!limit || std::isnan(*limit))
      return x;
    (clamp.getFn() == Fn::Max ? grid.low : grid.high) = std::clamp(*limit, grid.low, grid.high);
    x = clamp.getOperand(0);
  }
}

class Requantizer {
public:
  /// What takes the place of a map from floats to narrow integers, or null.
  Value lower(MapOp map) {
    visits_ = 0;
    Builder g(map);
    if (std::optional<Grid> grid = map.getFn() == Fn::Quantize ? gridOf(map) : std::nullopt) {
      Value result = onGrid(map.getOperand(0), *grid);
      return result ? g.broadcast(result, shapeOf(map)) : nullptr;
    }
    Value source = chains_.sourceOf(map);
    return source != map.getResult() ? lookUp(g, source, chains_.tabulate(map)) : nullptr;
  }

private:
  Value onGrid(Value x, Grid grid) {
    x = beforeClamps(x, grid);
    Operation* op = x.getDefiningOp();
    if (!op || constantOf(x) || depth_ == kMaxDepth || ++visits_ > kMaxVisits)
      return nullptr;
    llvm::SaveAndRestore deeper(depth_, depth_ + 1);
    Builder g(op);
    Value result = grid.isUniform() ? byTable(g, x, grid) : nullptr;
    if (!result && onlyPicks(op) && (grid.isUniform() || isa<MapOp>(op)))
      result = byOperands(g, op, grid);
    if (result)
      return result;
    auto softmax = dyn_cast<SoftmaxOp>(op);
    std::optional<WeightedSum> sum = sums_.find(softmax ? softmax.getInput() : x);
    if (sum)
      result = softmax ? integerSoftmax(g, *sum, softmax.getAxis(), grid) : roundTo(g, *sum, grid);
    return result ? g.broadcast(result, shapeOf(x)) : nullptr;
  }

  Value byTable(Builder& g, Value x, const Grid& grid) {
    Value source = chains_.sourceOf(x);
    if (!source)
      return nullptr;
    std::optional<Affine> plain = dequantized(x);
    if (plain && dtypeOf(plain->values) == grid.type &&
        scalarOf(plain->scale) == grid.scale.scalar() &&
        scalarOf(plain->zero) == grid.zero.scalar())
      return grid.low == -INFINITY && grid.high == INFINITY ? plain->values
                                                            : grid.narrowed({g, plain->values});
    // A change of scale alone is cheaper to compute, and so is any line in 16 bits.
    if ((plain && !mapOf(plain->values, Fn::Lookup)) ||
        (byteWidth(dtypeOf(source)) > 1 && sums_.find(x)))
      return nullptr;
    return lookUp(g, source, *constantOf(grid.quantize(g, g.constant(chains_.tabulate(x)))));
  }

  Value byOperands(Builder& g, Operation* op, const Grid& grid) {
    Values operands(op->operand_begin(), op->operand_end());
    if (mapOf(op->getResult(0), Fn::Select))
      operands[0] = conditionOf(cast<MapOp>(op));
    int integers = 0, floats = 0;
    for (Value& operand : operands) {
      if (!isFloat(dtypeOf(operand)))
        continue;
      Value points = onGrid(operand, grid);
      integers += bool(points);
      floats += !points && !constantOf(operand);
      operand = points ? points : grid.quantize(g, operand);
    }
    // Each part of a concatenation is quantised just once, wherever that is done.
    return integers > 0 && (floats == 0 || isa<ConcatOp>(op)) ? rebuilt(op, operands, grid.type)
                                                              : nullptr;
  }

  /// A leaky ReLU's two sides meet at 0, so the sign of an approximation can choose between them.
  Value conditionOf(MapOp select) {
    Value condition = select.getOperand(0), x = select.getOperand(2);
    MapOp less = mapOf(condition, Fn::Less), sloped = mapOf(select.getOperand(1), Fn::Mul);
    bool isLeaky = less && sloped && less.getOperand(0) == x && sloped.getOperand(0) == x &&
                   scalarOf(less.getOperand(1)) == 0.0;
    std::optional<WeightedSum> sum = isLeaky ? sums_.findCollapsed(x) : std::nullopt;
    return sum ? Builder(select).map(Fn::Less, sum->terms[0].values, 0) : condition;
  }

  ChainFinder chains_;
  SumFinder sums_;
  int depth_ = 0, visits_ = 0;
};

} // namespace

void requantize(Graph graph) {
  Requantizer requantizer;
  for (MapOp map : operationsOf<MapOp>(graph))
    if (isNarrow(map.getResult()) && isFloat(dtypeOf(map.getOperand(0))))
      if (Value integers = requantizer.lower(map))
        bypass(map, integers);
  eraseUnused(graph);
}

} // namespace wherry::graph
