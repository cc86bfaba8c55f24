#include "compiler/rewrite/quantized/affine.h"

#include "compiler/rewrite/ranges.h"

#include <cmath>

namespace wherry::graph {
namespace {

/// Enough to see from a view of a sum to the narrow integers that it adds.
constexpr int kMaxDepth = 16;

/// How far a value of the narrow type `type` can be from an element of `zero`.
double distanceFrom(DType type, const Tensor& zero) {
  auto [low, high] = limitsOf(type);
  double distance = 0;
  for (double at : zero.toDoubles())
    distance = std::max({distance, at - low, high - at});
  return distance;
}

std::optional<double> magnitudeByMaking(Value x, int depth);

double magnitudeOf(Value x, int depth) {
  auto [low, high] = limitsOf(dtypeOf(x));
  std::optional<double> made =
      isNarrow(x) || depth == 0 ? std::nullopt : magnitudeByMaking(x, depth);
  return std::min(made.value_or(INFINITY), std::max(-low, high));
}

std::optional<double> magnitudeByMaking(Value x, int depth) {
  if (const Tensor* tensor = constantOf(x)) {
    double largest = 0;
    for (int64_t at = 0; at < tensor->count(); ++at)
      largest = std::max(largest, std::abs(tensor->getDouble(at)));
    return largest;
  }
  Operation* op = x.getDefiningOp();
  if (!op)
    return std::nullopt;
  auto operand = [&](unsigned at) { return magnitudeOf(op->getOperand(at), depth - 1); };
  if (isView(op) || (mapOf(x, Fn::Cast) && !isFloat(dtypeOf(op->getOperand(0)))))
    return operand(0);
  if (isa<ConvOp, ConvTransposeOp, MatMulOp>(op)) {
    double most = operand(0) * operand(1) * termsOf(op);
    // Where bits run short, it is worth adding up the weights.
    bool isTight = most > 0x1p30 && dtypeOf(x) == DType::I32;
    return isTight ? std::min(most, double(reachOf(rangeOf(x)))) : most;
  }
  if (isa<PoolOp, ReduceOp>(op) && op->getAttrOfType<FnAttr>("fn").getValue() == Fn::Add)
    return operand(0) * termsOf(op);
  if (mapOf(x, Fn::Add) && constantOf(op->getOperand(1)))
    return operand(0) + operand(1);
  // Only a widened value less its zero point is followed, which keeps the search from branching.
  MapOp widened = mapOf(x, Fn::Sub) ? mapOf(op->getOperand(0), Fn::Cast) : nullptr;
  if (!widened || !isNarrow(widened.getOperand(0)))
    return std::nullopt;
  const Tensor* zero = constantOf(op->getOperand(1));
  return zero ? distanceFrom(dtypeOf(widened.getOperand(0)), *zero) : operand(0) + operand(1);
}

} // namespace

bool Affine::isUniform() const {
  std::optional<double> step = scalarOf(scale);
  return step && *step > 0 && std::isfinite(*step) && scalarOf(zero);
}

Expr Affine::centred(Builder& g, DType type) const {
  Expr wide = Expr(g, values).to(type);
  const Tensor* known = constantOf(zero);
  if (known && llvm::all_of(known->toIntegers(), [](int64_t at) { return at == 0; }))
    return wide;
  return wide - Expr(g, zero).to(type);
}

MapOp mapOf(Value x, Fn fn) {
  auto map = x.getDefiningOp<MapOp>();
  return map && map.getFn() == fn ? map : nullptr;
}

Value beforeFloatCasts(Value x) {
  while (MapOp cast = mapOf(x, Fn::Cast)) {
    if (!isFloat(dtypeOf(x)) || !isFloat(dtypeOf(cast.getOperand(0))))
      break;
    x = cast.getOperand(0);
  }
  return x;
}

std::optional<Affine> dequantized(Value x) {
  MapOp map = mapOf(x, Fn::Dequantize);
  if (!map || shapeOf(map.getOperand(0)) != shapeOf(x))
    return std::nullopt;
  return Affine{map.getOperand(0), map.getOperand(1), map.getOperand(2)};
}

bool isNarrow(DType type) { return !isFloat(type) && type != DType::Bool && byteWidth(type) <= 2; }

std::pair<double, double> limitsOf(DType type) {
  double count = std::ldexp(1.0, 8 * byteWidth(type));
  return isSignedInteger(type) ? std::pair(-count / 2, count / 2 - 1) : std::pair(0.0, count - 1);
}

double magnitudeOf(Value x) { return magnitudeOf(x, kMaxDepth); }

double termsOf(Operation* op) {
  Shape shape = shapeOf(op->getOperand(0));
  Size terms = shape.back();
  if (auto reduce = dyn_cast<ReduceOp>(op))
    terms = product(pick(shape, reduce.getAxes().vec()));
  else if (auto matmul = dyn_cast<MatMulOp>(op); matmul && !terms.isConstant())
    terms = shapeOf(matmul.getRight()).end()[-2];
  else if (isa<PoolOp>(op))
    terms = windowOf(op).tapCount();
  else if (!isa<MatMulOp>(op))
    terms = floorDiv(shape[1], op->getAttrOfType<mlir::IntegerAttr>("groups").getInt()) *
            windowOf(op).tapCount();
  return double(std::min(terms.range().high, kMaxTensorBytes));
}

Value rebuilt(Operation* op, ArrayRef<Value> operands, DType type) {
  Operation* copy = mlir::OpBuilder(op).clone(*op);
  forgetOrigin(copy);
  copy->setOperands(operands);
  Value result = copy->getResult(0);
  result.setType(tensorType(op->getContext(), type, shapeOf(result)));
  Value folded = Builder(copy).fold(copy);
  return folded ? folded : result;
}

void bypass(Operation* op, Value value) {
  Operation* successor = value.getDefiningOp();
  // In another block it would run another number of times.
  if (std::optional<int64_t> origin = originOf(op); origin && successor && !originOf(successor) &&
                                                    !isControlFlow(successor) &&
                                                    successor->getBlock() == op->getBlock())
    setOrigin(successor, *origin);
  op->getResult(0).replaceAllUsesWith(value);
}

} // namespace wherry::graph
