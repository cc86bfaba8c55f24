#include "compiler/rewrite/quantized/normalize.h"

namespace wherry::graph {
namespace {

using enum DType;

/// Up to here, n v - s is within 30 bits.
constexpr int64_t kMaxLength = 16384;
/// The bits that the last product drops. One more than a word, so that its high half can be
/// rounded.
constexpr int kDropped = 33;
constexpr int kDigitBits = 30;
constexpr double kBase = 1 << kDigitBits;

/// A number of up to 60 bits, as two digits.
struct Long {
  Expr high, low;

  /// Of factors that are not negative.
  static Long product(const Expr& a, const Operand& b) {
    return {a.like(a.g().map(Fn::MulHigh, {a, a.like(b), a.like(kDigitBits)})),
            (a * b) & (kBase - 1)};
  }

  /// With Add or Sub.
  Long map(Fn fn, const Long& other) const {
    Expr sum = low.map(fn, other.low);
    return {high.map(fn, other.high) + (sum >> kDigitBits), sum & (kBase - 1)};
  }
};

/// 1 / sqrt(x) is `fraction` × 2^(exponent - 59), and the fraction is from 2^29 to 2^30.
struct InverseRoot {
  Expr fraction, exponent;
};

/// Of x plus `rest`, which is below 1. Where x is 0 the result means nothing.
InverseRoot inverseRoot(const Long& x, double rest) {
  Expr isShort = equal(x.high, 0);
  Expr top = select(isShort, max(x.low, 1), x.high), shift = top.like(0);
  for (int bits : {16, 8, 4, 2})
    shift = shift + select((top << shift) < std::exp2(kDigitBits - bits), top.like(bits), 0);
  Expr next = select(isShort, std::floor(rest * kBase), x.low);
  top = (top << shift) | (next >> (kDigitBits - shift));
  // A line is within 9% from 1/4 to 1, and three steps of Newton's method leave 1e-7.
  Expr root = std::round(2.13 * 0x1p29) - (top >> 8) * 155;
  for (int step = 0; step < 3; ++step)
    root = rescale(root, 3 * 0x1p29 - rescale(rescale(root, root, 30), top, 29), 30);
  return {root, (shift + select(isShort, top.like(kDigitBits), 0)) >> 1};
}

} // namespace

std::optional<WeightedSum> integerNormalize(NormalizeOp op) {
  std::optional<Affine> x = dequantized(op.getInput());
  int64_t axis = op.getAxis();
  Size length = sizeOf(op, axis);
  if (!x || !isNarrow(x->values) || !x->isUniform() || !length.isConstant() ||
      length.constant() < 2 || length.constant() > kMaxLength)
    return std::nullopt;
  auto [low, high] = limitsOf(dtypeOf(x->values));
  double n = double(length.constant()), reach = (high - low + 1) / 2;
  double epsilon = op.getEpsilon().convertToDouble() * std::pow(n / *scalarOf(x->scale), 2);
  if (!(epsilon >= 0 && epsilon < kBase * kBase / 2))
    return std::nullopt;

  Builder g(op);
  auto centred = [&] { return Expr(g, x->values).to(I32) - (low + reach); };
  // Squares are stored and added up in halves, whose sums fit.
  Expr sum = centred().sum({axis}), squares = centred() * centred();
  auto sumOf = [&](const Expr& half) { return half.to(U16).to(I32).sum({axis}); };
  Long spread = Long::product(sumOf(squares), n);
  if (reach > 128)
    spread = spread.map(Fn::Add, Long::product(sumOf(squares >> 16), n * 0x1p16));
  spread = spread.map(Fn::Sub, Long::product(abs(sum), abs(sum)))
               .map(Fn::Add, {sum.like(std::floor(epsilon / kBase)),
                              sum.like(std::floor(std::fmod(epsilon, kBase)))});
  auto [fraction, exponent] = inverseRoot(spread, std::fmod(epsilon, 1));

  // No result is beyond sqrt(n), so each numerator is within 30 bits after this shift. The clamp
  // only tells later stages so.
  int room = 1 + std::ilogb(std::sqrt(n));
  Expr shift = exponent - double(room), up = max(shift, 0);
  // A layer has one result, so the shift goes in the fraction's last five bits.
  Expr factor = ((fraction >> (up - shift)) & -32) | up;
  auto raised = [&](const Expr& y) { return y << (factor & 31); };
  Expr numerators = clamp(centred() * raised(sum.like(n)) - raised(sum), -kBase, kBase);
  Value values = rescale(numerators, factor, kDropped);

  int lost = std::max(room - (59 - std::ilogb(std::pow(n * reach, 2) + epsilon)) / 2, 0);
  double unit = std::exp2(room + kDropped - 59), share = 0x1p-22 + std::exp2(lost - 24);
  return WeightedSum{{{values, 0, unit, std::sqrt(n) / unit + 2}}, 0, unit + std::sqrt(n) * share};
}

} // namespace wherry::graph
