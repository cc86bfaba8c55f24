// op(dequantize(x)) becomes dequantize(op(x)). One pass from inputs to outputs carries a dequantize
// through any run of such operations, and a dequantize with several users goes past each of them.
#include "compiler/rewrite/quantized/pieces.h"
#include "compiler/rewrite/quantized/reals.h"
#include "compiler/rewrite/quantized/steps.h"

#include <cmath>

namespace wherry::graph {
namespace {

/// A scale or zero point of a reshape's input as one of its result, or null if the axes that it
/// varies along are mixed with others.
Value reshapedParameter(Builder& g, ReshapeOp reshape, Value parameter) {
  Shape from = shapeOf(reshape.getInput()), to = shapeOf(reshape), result(to.size(), 1);
  for (const ReshapeGroup& group : reshapeGroups(from, to)) {
    Shape sizes = pick(shapeOf(parameter), group.from);
    if (product(sizes) == 1)
      continue;
    if (sizes != pick(from, group.from))
      return nullptr;
    for (int64_t axis : group.to)
      result[axis] = to[axis];
  }
  return product(result) == countOf(parameter) ? g.reshape(parameter, result) : nullptr;
}

/// A scale or zero point of the input of a view or gather as one of its result, or null.
Value movedParameter(Builder& g, Operation* op, Value parameter) {
  if (countOf(parameter) == 1)
    return g.reshape(parameter, {});
  if (auto reshape = dyn_cast<ReshapeOp>(op))
    return reshapedParameter(g, reshape, parameter);
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return g.transpose(parameter, transpose.getOrder().vec());
  if (auto gather = dyn_cast<GatherOp>(op); gather && sizeOf(parameter, gather.getAxis()) != 1)
    return g.gather(parameter, gather.getIndices(), gather.getAxis());
  auto slice = dyn_cast<SliceOp>(op);
  if (!slice)
    return parameter;
  Shape starts = slice.getStarts(), shape = shapeOf(slice);
  Dims steps = slice.getSteps().vec();
  for (int axis = 0; axis < rankOf(parameter); ++axis)
    if (sizeOf(parameter, axis) == 1)
      std::tie(starts[axis], steps[axis], shape[axis]) = std::tuple(0, 1, 1);
  return g.slice(parameter, starts, steps, shape);
}

Value pastMovement(Builder& g, Operation* op) {
  std::optional<Affine> x = dequantized(op->getOperand(0));
  // Wide sums pass only the views that hoistMaps moves their requantisation back over.
  if (!x || !(isNarrow(x->values) || isa<ReshapeOp, TransposeOp>(op)))
    return nullptr;
  Value scale = movedParameter(g, op, x->scale), zero = movedParameter(g, op, x->zero);
  if (!scale || !zero)
    return nullptr;
  Values operands(op->operand_begin(), op->operand_end());
  operands[0] = x->values;
  return g.dequantize(rebuilt(op, operands, dtypeOf(x->values)), scale, zero);
}

/// The integers that give exactly `x` with the scale and zero of `like`, or null.
Value onGridOf(Builder& g, const Affine& like, Value x) {
  DType type = dtypeOf(like.values);
  if (std::optional<Affine> given = dequantized(x))
    return dtypeOf(given->values) == type && scalarOf(given->scale) == scalarOf(like.scale) &&
                   scalarOf(given->zero) == scalarOf(like.zero)
               ? given->values
               : nullptr;
  std::optional<double> number = scalarOf(x);
  if (!number)
    return nullptr;
  double scale = *scalarOf(like.scale), steps = std::nearbyint(*number / scale);
  double value = steps + *scalarOf(like.zero);
  auto [low, high] = limitsOf(type);
  bool exact = float(steps * scale) == *number && value >= low && value <= high;
  return exact ? g.reshape(g.scalar(type, value), shapeOf(x)) : nullptr;
}

/// For an operation that only compares its float operands or picks among them.
Value pastChoice(Builder& g, Operation* op) {
  Values operands(op->operand_begin(), op->operand_end());
  auto first = llvm::find_if(operands, [](Value x) { return dequantized(x).has_value(); });
  std::optional<Affine> like = first == operands.end() ? std::nullopt : dequantized(*first);
  if (!like || !isNarrow(like->values) || !like->isUniform())
    return nullptr;
  for (Value& operand : operands) {
    operand = isFloat(dtypeOf(operand)) ? onGridOf(g, *like, operand) : operand;
    if (!operand)
      return nullptr;
  }
  if (DType type = dtypeOf(op->getResult(0)); !isFloat(type))
    return rebuilt(op, operands, type);
  return g.dequantize(rebuilt(op, operands, dtypeOf(like->values)), g.reshape(like->scale, {}),
                      g.reshape(like->zero, {}));
}

bool variesAlong(Value parameter, const Axes& axes) {
  return product(pick(shapeOf(parameter), axes)) != 1;
}

/// How far an element of `x` can be from its zero.
double reachOf(Builder& g, const Affine& x) {
  auto [low, high] = limitsOf(dtypeOf(x.values));
  return constantOf(x.zero) ? magnitudeOf(x.centred(g)) : high - low;
}

/// Whether all that reads the sums of `op` quantises them, and saturates before an int32 does.
bool saturatesWithinInt32(Operation* op, Value scale) {
  std::optional<Reals> unit = Reals::of(scale);
  return unit && unit->least() > 0 && llvm::all_of(op->getUsers(), [&](Operation* user) {
           bool quantizes = user->getNumResults() == 1 && mapOf(user->getResult(0), Fn::Quantize);
           std::optional<Reals> step = quantizes ? Reals::of(user->getOperand(1)) : std::nullopt;
           if (!step)
             return false;
           auto [low, high] = limitsOf(dtypeOf(user->getResult(0)));
           return (high - low + 1) * step->magnitude() / unit->least() <= INT32_MAX;
         });
}

/// `op` on the centred `factors`, in a type that its sums cannot overflow.
Value summed(Builder& g, Operation* op, ArrayRef<Affine> factors, Value scale) {
  double reach = 1;
  for (const Affine& factor : factors)
    reach *= reachOf(g, factor);
  auto centred = [&](DType type) {
    return llvm::map_to_vector(factors, [&](auto& x) -> Value { return x.centred(g, type); });
  };
  Value sums;
  if (isa<MatMulOp>(op) && termsOf(op) >= kMaxSymbolValue && reach >= 1 && reach < 1 << 16) {
    // Bytes, of any depth. Sums in 64 bits are many times slower than in 32, or in floats.
    auto product = [&](DType type) {
      auto operands = centred(type);
      return Expr(g, g.matmul(operands[0], operands[1]));
    };
    if (!saturatesWithinInt32(op, scale))
      return (product(DType::F32).to(dtypeOf(scale)) * scale).to(dtypeOf(op->getResult(0)));
    Expr depth(g, g.size(shapeOf(op->getOperand(0)).back()));
    sums = g.branch(
        depth <= std::floor(INT32_MAX / reach), [&] { return Values{product(DType::I32)}; },
        [&] {
          return Values{clamp(product(DType::I64), -INT32_MAX, INT32_MAX).to(DType::I32)};
        })[0];
  } else {
    DType type = reach * termsOf(op) <= INT32_MAX ? DType::I32 : DType::I64;
    if (type == DType::I64 && factors.size() == 2)
      if (Value total = productInPieces(g, op, factors[0], factors[1], scale))
        return g.convert(total, dtypeOf(op->getResult(0)));
    sums = rebuilt(op, centred(type), type);
  }
  return g.convert(g.dequantize(sums, scale, g.scalar(dtypeOf(sums), 0)),
                   dtypeOf(op->getResult(0)));
}

std::optional<Affine> narrowOperand(Operation* op, unsigned at) {
  std::optional<Affine> x = dequantized(beforeFloatCasts(op->getOperand(at)));
  return x && isNarrow(x->values) ? x : std::nullopt;
}

Value pastSum(Builder& g, Operation* op) {
  std::optional<Affine> x = narrowOperand(op, 0);
  auto reduce = dyn_cast<ReduceOp>(op);
  Axes axes = reduce ? reduce.getAxes().vec() : axesBetween(2, rankOf(op->getResult(0)));
  return x && !variesAlong(x->scale, axes) ? summed(g, op, *x, x->scale) : nullptr;
}

/// The scale of each element of a product, or null if the terms of one differ in scale.
Value scaleOfProduct(Builder& g, Operation* op, Value left, Value right) {
  int64_t rank = rankOf(op->getResult(0));
  if (isa<MatMulOp>(op))
    return variesAlong(left, {rank - 1}) || variesAlong(right, {rank - 2}) ? nullptr
                                                                           : g.mul(left, right);
  auto conv = dyn_cast<ConvOp>(op);
  Axes inputAxes = conv && isDepthwise(conv) ? Axes{0, 1} : Axes{0};
  if (variesAlong(left, otherAxes(inputAxes, rank)) ||
      variesAlong(right, otherAxes({conv ? 0 : 1}, rank)))
    return nullptr;
  Expr channels(g, right);
  // Every group of a transposed convolution has the same scales.
  if (!conv && channels.count() != 1)
    channels = channels.flat().broadcast(
        {int64_t(cast<ConvTransposeOp>(op).getGroups()), channels.count()});
  return g.mul(left, channels.along(1, rank));
}

Value pastProduct(Builder& g, Operation* op) {
  std::optional<Affine> left = narrowOperand(op, 0), right = narrowOperand(op, 1);
  Value scale = left && right ? scaleOfProduct(g, op, left->scale, right->scale) : nullptr;
  return scale ? summed(g, op, {*left, *right}, scale) : nullptr;
}

Value postponed(Operation* op) {
  Builder g(op);
  if (isView(op) || isa<GatherOp>(op))
    return pastMovement(g, op);
  if (isa<ConvOp, ConvTransposeOp, MatMulOp>(op))
    return pastProduct(g, op);
  if (isa<ConcatOp, PadOp, TopOp>(op))
    return pastChoice(g, op);
  if (!isa<MapOp, PoolOp, ReduceOp>(op))
    return nullptr;
  switch (op->getAttrOfType<FnAttr>("fn").getValue()) {
  case Fn::Add: return isa<MapOp>(op) ? nullptr : pastSum(g, op);
  case Fn::Max:
  case Fn::Min:
  case Fn::Equal:
  case Fn::Less:
  case Fn::LessEqual:
  case Fn::Select: return pastChoice(g, op);
  default: return nullptr;
  }
}

} // namespace

void postponeDequantize(Graph graph) {
  for (Operation* op : operationsOf(graph))
    if (Value value = postponed(op))
      bypass(op, value);
  eraseUnused(graph);
}

} // namespace wherry::graph
