#include "compiler/rewrite/quantized/fixed_point.h"

namespace wherry::graph {
namespace {

/// In steps of the grid: the error that is not worth a dearer form, and the most that is accepted.
constexpr double kNegligible = 1.0 / 64, kMaxError = 0.5;
constexpr int kBits = 30, kWideBits = 61;

/// An integer tensor, and the most by which it differs from what it stands for.
struct Rounded {
  Expr values;
  double error = 0;
};

/// The largest power of two by which `magnitude` can be multiplied and stay within `bits`.
int roomAbove(double magnitude, int bits) {
  return magnitude < 1 ? bits : bits - 1 - std::ilogb(std::min(magnitude, 1e100));
}

bool isWide(const Term& term) { return byteWidth(dtypeOf(term.values)) > 4; }

Expr plus(const Expr& x, const Reals& constant) {
  return constant.scalar() == 0.0 ? x : x + constant.as(x.g(), x.type());
}

/// The offset, once the terms' zeros are part of it.
Reals wholeOffset(const WeightedSum& x) {
  Reals offset = x.offset;
  for (const Term& term : x.terms)
    offset = offset - term.zero * term.scale;
  return offset;
}

/// `x`, which is at most `magnitude`, times `factor`. The product is below 2^30.
Rounded rescaled(Expr x, double magnitude, Reals factor, double tolerance) {
  Builder& g = x.g();
  if (factor.least() < 0) {
    Reals signs = factor.map([](double f) { return f < 0 ? -1 : 1; });
    x = x * signs.as(g, DType::I32);
    factor = factor * signs;
  }
  auto shiftFor = [](double f) { return f > 0 ? std::clamp(kBits - std::ilogb(f), 1, 62) : 31; };
  // One shift for all channels saves a load in every kernel, and a word for each channel.
  Reals shift = shiftFor(factor.greatest());
  if (std::ldexp(magnitude, -1 - int(shift.least())) > tolerance)
    shift = factor.map(shiftFor);
  Reals unit = shift.map([](double bits) { return std::exp2(-bits); });
  Reals multiplier =
      (factor / unit).rounded().map([](double m) { return std::fmin(m, INT32_MAX); });
  return {rescale(x, multiplier.as(g, DType::I32), shift.as(g, DType::I32)),
          magnitude * (multiplier * unit - factor).magnitude()};
}

/// The integer nearest to `x`, which fits `type`. Where a plain product would be off by more than
/// `tolerance`, an int32 term is rescaled instead. What lies beyond `reach` need not be accurate.
Rounded added(Builder& g, const WeightedSum& x, DType type, double tolerance, double reach) {
  Reals offset = wholeOffset(x);
  Rounded sum{{}, x.error + 0.5};
  for (const Term& term : x.terms) {
    Expr values = Expr(g, term.values).to(type);
    double cancelled = x.magnitude() - term.magnitude * term.scale.magnitude();
    Reals errors = term.scale.map([&](double scale) {
      return std::abs(scale - std::nearbyint(scale)) *
             std::fmin(term.magnitude, (reach + cancelled) / std::abs(scale));
    });
    Rounded part{{}, errors.greatest()};
    if (part.error <= tolerance || type == DType::I64) {
      part.values = values * term.scale.rounded().as(g, type);
    } else {
      part = rescaled(values, term.magnitude, term.scale, tolerance);
      part.error += 0.5;
    }
    sum = {sum.values ? sum.values + part.values : part.values, sum.error + part.error};
  }
  return {plus(sum.values, offset.rounded()), sum.error};
}

/// (sums + bias) rescaled, plus the zero: the form of a convolution or a matrix product.
Value byRescale(Builder& g, const WeightedSum& steps, const Grid& grid) {
  const Term& term = steps.terms[0];
  Reals offset = wholeOffset(steps);
  Reals bias = Reals::combine(offset, term.scale, [](double real, double scale) {
    return scale == 0 ? 0 : std::nearbyint(real / scale);
  });
  double magnitude = term.magnitude + bias.magnitude();
  double error = steps.error + (bias * term.scale - offset).magnitude();
  // The sums of a product of unbounded length are taken to leave room for its bias.
  bool fits = magnitude <= INT32_MAX || (term.magnitude > INT32_MAX && bias.scalar() == 0.0);
  if (!fits || error > kMaxError / 2 || roomAbove(steps.magnitude(), kBits) < 0)
    return nullptr;
  Rounded points =
      rescaled(plus(Expr(g, term.values).to(DType::I32), bias), magnitude, term.scale, kNegligible);
  return error + points.error > kMaxError ? nullptr : grid.narrowed(plus(points.values, grid.zero));
}

/// (a * m + b * n + c) >> shift, in `type`.
Value byShift(Builder& g, WeightedSum steps, const Grid& grid, DType type) {
  steps.offset = steps.offset + grid.zero + 0.5;
  int shift = roomAbove(steps.magnitude(), type == DType::I32 ? kBits : kWideBits);
  if (shift < 1)
    return nullptr;
  double step = std::exp2(shift), reach = limitsOf(grid.type).second + 1;
  Rounded sum = added(g, steps.times(step), type, kNegligible * step, reach * step);
  return sum.error <= kMaxError * step ? grid.narrowed(sum.values >> double(shift)) : nullptr;
}

} // namespace

WeightedSum WeightedSum::times(const Reals& factor) const {
  WeightedSum result{terms, offset * factor, error * factor.magnitude()};
  for (Term& term : result.terms)
    term.scale = term.scale * factor;
  return result;
}

WeightedSum WeightedSum::plus(const WeightedSum& other) const {
  return {join(terms, other.terms), offset + other.offset, error + other.error};
}

double WeightedSum::magnitude() const {
  double total = wholeOffset(*this).magnitude();
  for (const Term& term : terms)
    total += term.magnitude * term.scale.magnitude();
  return total;
}

Reals Grid::pointOf(double real) const {
  auto [least, greatest] = limitsOf(type);
  Reals steps = scale.map([&](double step) { return float(std::clamp(real, low, high) / step); });
  return (steps.rounded() + zero).map([&](double at) { return std::clamp(at, least, greatest); });
}

Value Grid::quantize(Builder& g, Value x) const {
  Expr real = Expr(g, x).to(DType::F32);
  real = low == -INFINITY ? real : max(real, low);
  real = high == INFINITY ? real : min(real, high);
  return g.quantize(real, scale.as(g, DType::F32), zero.as(g, type));
}

Value Grid::narrowed(Expr points) const {
  Builder& g = points.g();
  points = max(points, pointOf(low).as(g, points.type()));
  return min(points, pointOf(high).as(g, points.type())).to(type);
}

Expr rescale(const Expr& x, const Expr& multiplier, const Operand& shift) {
  return x.like(x.g().map(Fn::Rescale, {x, multiplier, x.like(shift)}));
}

std::optional<WeightedSum> collapse(Builder& g, const WeightedSum& x) {
  double magnitude = std::exp2(kBits), unit = x.magnitude() / (magnitude / 1.001);
  if (x.terms.empty() || llvm::any_of(x.terms, isWide) || !std::isnormal(unit))
    return std::nullopt;
  // Bytes are multiplied, and anything wider is rescaled.
  Rounded sum = added(g, x.times(1 / unit), DType::I32, /*tolerance=*/128, magnitude);
  return WeightedSum{{{sum.values, 0, unit, magnitude}}, 0, sum.error * unit};
}

Value roundTo(Builder& g, const WeightedSum& x, const Grid& grid) {
  WeightedSum steps = x.times(1 / grid.scale);
  if (x.terms.empty() || !std::isfinite(steps.magnitude()))
    return nullptr;
  Value result;
  if (llvm::none_of(x.terms, isWide)) {
    int shift = roomAbove(steps.magnitude() + grid.zero.magnitude() + 1, kBits);
    if (x.terms.size() == 1 && std::ldexp(x.terms[0].magnitude, -1 - shift) > kNegligible)
      result = byRescale(g, steps, grid);
    result = result ? result : byShift(g, steps, grid, DType::I32);
  }
  return result ? result : byShift(g, steps, grid, DType::I64);
}

} // namespace wherry::graph
