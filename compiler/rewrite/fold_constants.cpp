// Constant folding, of values by the reference evaluator and of shape arithmetic by algebra.
#include "compiler/reference/evaluate.h"
#include "compiler/rewrite/builder/builder.h"
#include "compiler/rewrite/rewrites.h"

#include <mlir/IR/Dominance.h>
#include <mlir/IR/PatternMatch.h>
#include <mlir/Transforms/CSE.h>

#include <cmath>
#include <numeric>

namespace wherry::graph {
namespace {

/// A result larger than this and than its operands is cheaper to compute than to store.
constexpr int64_t kMaxGrownElements = 1 << 14;
/// Longer integer tensors are data, not shapes.
constexpr int64_t kMaxSizes = 256;

bool holdsSizes(DType type) { return type == DType::I64 || type == DType::I32; }

bool hasStaticAttributes(Operation* op) {
  return llvm::all_of(op->getAttrDictionary(), [](mlir::NamedAttribute attribute) {
    auto sizes = dyn_cast<SizesAttr>(attribute.getValue());
    return !sizes || isStatic(sizes.getValue());
  });
}

std::optional<Size> isLess(const Size& a, const Size& b) {
  if (a.isAtLeast(b))
    return 0;
  return b.isAtLeast(a + 1) ? std::optional<Size>(1) : std::nullopt;
}

std::optional<Size> applyToSizes(Fn fn, const Shape& x) {
  // Division truncates, which is the floor only where nothing is negative.
  bool floors = x[0].isAtLeast(0) && x.back().isAtLeast(0);
  switch (fn) {
  case Fn::Add: return x[0] + x[1];
  case Fn::Sub: return x[0] - x[1];
  case Fn::Mul: return x[0] * x[1];
  case Fn::Neg: return -x[0];
  case Fn::Abs: return max(x[0], -x[0]);
  case Fn::Max: return max(x[0], x[1]);
  case Fn::Min: return min(x[0], x[1]);
  case Fn::Cast: return x[0];
  case Fn::Select: return x[0] == 0 ? x[2] : x[1];
  case Fn::Less: return isLess(x[0], x[1]);
  case Fn::LessEqual: return isLess(x[0] - 1, x[1]);
  case Fn::Div:
    if (!x[1].isAtLeast(0))
      return std::nullopt;
    return floorDiv(max(x[0], 0), x[1]) - floorDiv(max(-x[0], 0), x[1]);
  case Fn::Rem:
    if (!floors || !x[1].isAtLeast(1))
      return std::nullopt;
    return x[0] - floorDiv(x[0], x[1]) * x[1];
  case Fn::Equal:
    if (x[0] != x[1] && isLess(x[0], x[1]) != Size(1) && isLess(x[1], x[0]) != Size(1))
      return std::nullopt;
    return int64_t{x[0] == x[1]};
  default: return std::nullopt;
  }
}

/// The elements of several tensors of sizes in one list, and each tensor as positions in that list.
/// The reference evaluator can then move sizes about as it would numbers.
struct SizeTable {
  Shape sizes;
  std::vector<Tensor> positions;

  bool add(Value value) {
    std::optional<Shape> elements = sizesOf(value);
    if (!elements)
      return false;
    positions.push_back(
        Tensor::fromIntegers(DType::I64, evaluate(shapeOf(value)),
                             axesBetween(sizes.size(), sizes.size() + elements->size())));
    llvm::append_range(sizes, *elements);
    return true;
  }
};

std::optional<Shape> mapSizes(Fn fn, const SizeTable& table, const Dims& dims) {
  std::vector<Dims> operands;
  for (const Tensor& positions : table.positions) {
    Dims strides = rowMajorStrides(positions.dims());
    for (auto [stride, size] : llvm::zip(strides, positions.dims()))
      stride *= size != 1;
    operands.push_back(positions.strided(dims, strides).toIntegers());
  }
  Shape result;
  for (size_t at = 0; at < operands[0].size(); ++at) {
    Shape arguments;
    for (const Dims& operand : operands)
      arguments.push_back(table.sizes[operand[at]]);
    std::optional<Size> element = applyToSizes(fn, arguments);
    if (!element)
      return std::nullopt;
    result.push_back(*element);
  }
  return result;
}

/// Sizes do not wrap as int32 does, so those that could are required not to.
bool fitInt32(Builder& g, const Shape& values) {
  auto mayFit = [](const Size& size) {
    return size.range().low <= INT32_MAX && size.range().high >= INT32_MIN;
  };
  if (!llvm::all_of(values, mayFit))
    return false;
  for (const Size& size : values) {
    std::string problem =
        format("{} overflows int32; fix the model's sizes with --dim", toString(Shape{size}));
    g.requireAtLeast(INT32_MAX, size, problem);
    g.requireAtLeast(size, INT32_MIN, problem);
  }
  return true;
}

/// Steps back over a map of `fn`, if that is what gives `x`.
MapOp peel(Value& x, Fn fn) {
  auto map = x.getDefiningOp<MapOp>();
  if (!map || map.getFn() != fn || countOf(map.getOperand(0)) != countOf(x))
    return nullptr;
  x = map.getOperand(0);
  return map;
}

/// int(floor(float(sizes) * factor)), as exporters scale a shape, if bounds show that no step
/// rounds.
std::optional<Shape> scaledSizes(MapOp cast) {
  constexpr int64_t kDenominator = 256, kLargestExact = 1 << 24;
  Value x = cast;
  if (!peel(x, Fn::Cast) || (dtypeOf(x) != DType::F32 && dtypeOf(x) != DType::F64))
    return std::nullopt;
  bool roundsUp = !peel(x, Fn::Floor) && peel(x, Fn::Ceil);
  MapOp scale = peel(x, Fn::Mul);
  scale = scale ? scale : peel(x, Fn::Div);
  const Tensor* factors = scale ? constantOf(scale.getOperand(1)) : nullptr;
  std::optional<Shape> result = peel(x, Fn::Cast) ? sizesOf(x) : std::nullopt;
  if (!result || (scale && !factors) ||
      (factors && factors->count() != 1 && factors->count() != result->size()))
    return std::nullopt;
  for (auto [at, size] : llvm::enumerate(*result)) {
    double given = factors ? factors->getDouble(at % factors->count()) : 1;
    bool divides = scale && scale.getFn() == Fn::Div;
    double numerator = divides ? kDenominator / given : kDenominator * given;
    if (!(numerator >= 1 && numerator <= kLargestExact) || numerator != std::floor(numerator) ||
        (divides && numerator * given != kDenominator))
      return std::nullopt;
    int64_t common = std::gcd(int64_t(numerator), kDenominator);
    size *= int64_t(numerator) / common;
    if (size.range().low < 0 || size.range().high > kLargestExact)
      return std::nullopt;
    size = floorDiv(size + (roundsUp ? kDenominator / common - 1 : 0), kDenominator / common);
  }
  return result;
}

} // namespace

std::optional<Shape> sizesOf(Value value) {
  if (auto sizes = value.getDefiningOp<SizesOp>())
    return sizes.getValues();
  const Tensor* tensor = constantOf(value);
  if (!tensor || isFloat(tensor->type()) || tensor->count() > kMaxSizes)
    return std::nullopt;
  Dims values = tensor->toIntegers();
  return Shape(values.begin(), values.end());
}

Value Builder::foldSizes(Operation* op) {
  DType type = dtypeOf(op->getResult(0));
  Dims dims = evaluate(shapeOf(op->getResult(0)));
  auto map = dyn_cast<MapOp>(op);
  bool compares = map && type == DType::Bool && map.getFn() != Fn::Cast;
  if ((!holdsSizes(type) && !compares) || countOf(op->getResult(0)).constant() > kMaxSizes)
    return nullptr;

  if (std::optional<Shape> scaled = map && !compares ? scaledSizes(map) : std::nullopt)
    return sizes(*scaled, dims, type);
  SizeTable table;
  for (Value operand : op->getOperands().drop_back(isa<GatherOp>(op)))
    if (!table.add(operand))
      return nullptr;
  if (map) {
    try {
      std::optional<Shape> result = mapSizes(map.getFn(), table, dims);
      return result && (type != DType::I32 || fitInt32(*this, *result)) ? sizes(*result, dims, type)
                                                                        : nullptr;
    } catch (const Error&) {
      // What algebra cannot hold, a kernel can still compute.
      return nullptr;
    }
  }
  if (auto reduce = dyn_cast<ReduceOp>(op)) {
    if (countOf(reduce) != 1 || table.sizes.empty())
      return nullptr;
    Size result = table.sizes[0];
    for (const Size& size : llvm::drop_begin(table.sizes))
      result = *applyToSizes(reduce.getFn(), {result, size});
    return sizes({result}, dims, type);
  }
  if (auto gather = dyn_cast<GatherOp>(op); gather && constantOf(gather.getIndices()))
    table.positions.push_back(*constantOf(gather.getIndices()));
  else if (!isView(op) && !isa<ConcatOp, PadOp>(op))
    return nullptr;
  return sizes(pick(table.sizes, reference::evaluate(op, table.positions).toIntegers()), dims,
               type);
}

Value Builder::fold(Operation* op) {
  if (op->getNumResults() != 1 || op->getNumRegions() > 0 || isa<ConstantOp, SizesOp, CustomOp>(op))
    return nullptr;
  if (auto map = dyn_cast<MapOp>(op); map && map.getFn() == Fn::Dequantize)
    return nullptr;
  Shape shape = shapeOf(op->getResult(0));
  if (!isStatic(shape))
    return nullptr;
  int64_t count = product(shape).constant(), operandCount = 0;
  if (count == 0)
    return constant(Tensor(dtypeOf(op->getResult(0)), evaluate(shape)));
  if (!hasStaticAttributes(op))
    return nullptr;
  std::vector<Tensor> operands;
  for (Value operand : op->getOperands()) {
    if (!constantOf(operand))
      return foldSizes(op);
    operands.push_back(*constantOf(operand));
    operandCount += operands.back().count();
  }
  if (count > std::max(operandCount, kMaxGrownElements))
    return nullptr;
  return constant(reference::evaluate(op, operands));
}

void foldConstants(Graph graph) {
  for (Operation* op : operationsOf(graph))
    if (Value folded = Builder(op).fold(op))
      replace(op, folded);
  // Equal operations differ in their origins.
  llvm::DenseMap<Operation*, std::optional<int64_t>> origins;
  for (Operation* op : operationsOf(graph)) {
    origins[op] = originOf(op);
    forgetOrigin(op);
  }
  mlir::IRRewriter rewriter(graph.getContext());
  mlir::DominanceInfo dominance;
  mlir::eliminateCommonSubExpressions(rewriter, dominance, graph);
  for (Operation* op : operationsOf(graph))
    if (std::optional<int64_t> origin = origins[op])
      setOrigin(op, *origin);
  eraseUnused(graph);
}

} // namespace wherry::graph
