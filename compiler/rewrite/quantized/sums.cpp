#include "compiler/rewrite/quantized/sums.h"

#include "compiler/rewrite/quantized/normalize.h"

#include <llvm/Support/SaveAndRestore.h>

namespace wherry::graph {
namespace {

constexpr int kMaxDepth = 64;
constexpr size_t kMaxTerms = 8;

std::optional<WeightedSum> ofAffine(const Affine& x) {
  std::optional<Reals> scale = Reals::of(x.scale), zero = Reals::of(x.zero);
  if (!scale || !zero)
    return std::nullopt;
  if (!isNarrow(x.values) && !isSignedInteger(dtypeOf(x.values)))
    return std::nullopt;
  return WeightedSum{{{x.values, *zero, *scale, magnitudeOf(x.values)}}, 0};
}

/// values - zero, if `x` is just that times a scale, and the values are narrow.
Expr centredAlone(Builder& g, const WeightedSum& x) {
  if (x.terms.size() != 1 || x.offset.scalar() != 0.0 || x.error > 0 ||
      !isNarrow(x.terms[0].values))
    return {};
  return Affine{x.terms[0].values, nullptr, x.terms[0].zero.as(g, DType::I32)}.centred(g);
}

} // namespace

std::optional<WeightedSum> SumFinder::find(Value x) {
  if (auto found = found_.find(x); found != found_.end())
    return found->second;
  if (depth_ == kMaxDepth)
    return std::nullopt;
  llvm::SaveAndRestore deeper(depth_, depth_ + 1);
  std::optional<WeightedSum> sum = derive(x);
  if (sum && sum->terms.size() > kMaxTerms) {
    Builder g(x.getDefiningOp());
    sum = collapse(g, *sum);
  }
  return found_[x] = sum;
}

std::optional<WeightedSum> SumFinder::findCollapsed(Value x) {
  if (auto found = collapsed_.find(x); found != collapsed_.end())
    return found->second;
  std::optional<WeightedSum> sum = find(x);
  if (!sum)
    return std::nullopt;
  Builder g(x.getDefiningOp());
  return collapsed_[x] = collapse(g, *sum);
}

std::optional<WeightedSum> SumFinder::derive(Value x) {
  Operation* op = x.getDefiningOp();
  if (!op || !isFloat(dtypeOf(x)))
    return std::nullopt;
  if (std::optional<Reals> constant = Reals::of(x))
    return WeightedSum{{}, *constant};
  if (auto map = dyn_cast<MapOp>(op))
    return ofMap(map);
  if (auto normalize = dyn_cast<NormalizeOp>(op))
    return integerNormalize(normalize);
  std::optional<WeightedSum> sum =
      isView(op) || isa<GatherOp>(op) ? findCollapsed(op->getOperand(0)) : std::nullopt;
  if (!sum)
    return std::nullopt;
  Values operands(op->operand_begin(), op->operand_end());
  operands[0] = Builder(op).broadcast(sum->terms[0].values, shapeOf(operands[0]));
  sum->terms[0].values = rebuilt(op, operands, DType::I32);
  return sum;
}

std::optional<WeightedSum> SumFinder::ofMap(MapOp map) {
  switch (map.getFn()) {
  case Fn::Dequantize: return dequantized(map) ? ofAffine(*dequantized(map)) : std::nullopt;
  case Fn::Cast: return find(map.getOperand(0));
  case Fn::Mul: return ofProduct(map);
  case Fn::Div: return ofQuotient(map);
  case Fn::Max:
  case Fn::Min: return ofClamp(map);
  case Fn::Neg:
  case Fn::Add:
  case Fn::Sub: break;
  default: return std::nullopt;
  }
  std::optional<WeightedSum> a = map.getFn() == Fn::Neg ? WeightedSum() : find(map.getOperand(0));
  std::optional<WeightedSum> b = a ? find(map.getInputs().back()) : std::nullopt;
  if (!b)
    return std::nullopt;
  return a->plus(b->times(map.getFn() == Fn::Add ? 1 : -1));
}

std::optional<WeightedSum> SumFinder::ofProduct(MapOp map) {
  std::optional<WeightedSum> a = find(map.getOperand(0)), b = find(map.getOperand(1));
  if (!a || !b)
    return std::nullopt;
  if (a->terms.empty() || b->terms.empty())
    return a->terms.empty() ? b->times(a->offset) : a->times(b->offset);

  Builder g(map);
  if (Expr left = centredAlone(g, *a), right = centredAlone(g, *b); left && right) {
    double magnitude = magnitudeOf(left) * magnitudeOf(right);
    DType type = magnitude <= INT32_MAX ? DType::I32 : DType::I64;
    Value values = left.to(type) * right.to(type);
    return WeightedSum{{{values, 0, a->terms[0].scale * b->terms[0].scale, magnitude}}, 0};
  }
  a = findCollapsed(map.getOperand(0));
  b = findCollapsed(map.getOperand(1));
  if (!a || !b)
    return std::nullopt;
  const Term &left = a->terms[0], &right = b->terms[0];
  Expr wide = Expr(g, left.values).to(DType::I64) * Expr(g, right.values).to(DType::I64);
  Value values = (wide >> std::log2(right.magnitude)).to(DType::I32);
  Reals unit = left.scale * right.scale * right.magnitude;
  return WeightedSum{{{values, 0, unit, left.magnitude}},
                     0,
                     a->error * b->magnitude() + b->error * a->magnitude() + unit.greatest()};
}

std::optional<WeightedSum> SumFinder::ofQuotient(MapOp map) {
  std::optional<WeightedSum> sum = find(map.getOperand(0));
  if (!sum)
    return std::nullopt;
  if (std::optional<WeightedSum> divisor = find(map.getOperand(1));
      divisor && divisor->terms.empty()) {
    bool hasZero = divisor->offset.map([](double x) { return x == 0; }).greatest() > 0;
    return hasZero ? std::nullopt : std::optional(sum->times(1 / divisor->offset));
  }

  // A mean over sizes that are known only at run time.
  constexpr int kFraction = 14;
  Value divisor = map.getOperand(1);
  while (mapOf(divisor, Fn::Cast) || divisor.getDefiningOp<ReshapeOp>())
    divisor = divisor.getDefiningOp()->getOperand(0);
  std::optional<Shape> count = sizesOf(divisor);
  auto reduce = sum->terms.size() == 1 ? sum->terms[0].values.getDefiningOp<ReduceOp>() : nullptr;
  if (!reduce || reduce.getFn() != Fn::Add || !dequantized(map.getOperand(0)) ||
      sum->terms[0].zero.scalar() != 0.0 ||
      count != Shape{product(pick(shapeOf(reduce.getInput()), reduce.getAxes().vec()))})
    return std::nullopt;
  double magnitude = std::ldexp(magnitudeOf(reduce.getInput()), kFraction);
  if (magnitude > INT32_MAX)
    return std::nullopt;
  Builder g(map);
  Value mean = ((Expr(g, reduce).to(DType::I64) << double(kFraction)) / (*count)[0]).to(DType::I32);
  Reals unit = sum->terms[0].scale * std::exp2(-kFraction);
  return WeightedSum{{{mean, 0, unit, magnitude}}, 0, unit.magnitude()};
}

std::optional<WeightedSum> SumFinder::ofClamp(MapOp map) {
  std::optional<Reals> limit = Reals::of(map.getOperand(1));
  std::optional<WeightedSum> sum = limit ? findCollapsed(map.getOperand(0)) : std::nullopt;
  if (!sum)
    return std::nullopt;
  Term& term = sum->terms[0];
  Reals point = (*limit / term.scale).rounded();
  if ((map.getFn() == Fn::Max ? point.greatest() : -point.least()) > term.magnitude)
    return std::nullopt;
  Builder g(map);
  term.values = g.map(map.getFn(), {term.values, point.as(g, DType::I32)});
  sum->error += term.scale.greatest() / 2;
  return sum;
}

} // namespace wherry::graph
