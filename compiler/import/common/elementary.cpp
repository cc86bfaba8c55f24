#include "compiler/import/common/elementary.h"

#include <numbers>

namespace wherry::graph {
namespace {

/// From here on, 1 is nothing beside a square.
constexpr double kLarge = 1e8;

Expr withSignOf(const Expr& x, const Expr& magnitude) {
  return select(x < 0, -magnitude, magnitude);
}

/// (exp |x| + sign * exp -|x|) / 2
Expr halfSum(const Expr& x, double sign) {
  Expr root = exp(abs(x) * 0.5);
  return root * 0.5 * root + 0.5 * sign / (root * root);
}

} // namespace

Expr arcCosine(const Expr& x) { return sqrt((1 - x) / (x + 1)).map(Fn::Atan) * 2; }
Expr arcSine(const Expr& x) { return (x / sqrt((1 - x) * (x + 1))).map(Fn::Atan); }
Expr areaTangent(const Expr& x) { return (log1p(x) - log1p(-x)) * 0.5; }
Expr hyperbolicCosine(const Expr& x) { return halfSum(x, 1); }
Expr tangent(const Expr& x) { return x.map(Fn::Sin) / x.map(Fn::Cos); }

Expr hyperbolicSine(const Expr& x) {
  Expr half = tanh(x * 0.5);
  return select(abs(x) < 1, half * 2 / (1 - half * half), withSignOf(x, halfSum(x, -1)));
}

Expr areaSine(const Expr& x) {
  Expr a = abs(x), near = log1p(a + a * a / (sqrt(a * a + 1) + 1));
  return withSignOf(x, select(a > kLarge, log(a) + std::numbers::ln2, near));
}

Expr areaCosine(const Expr& x) {
  Expr near = log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1));
  return select(x > kLarge, log(x) + std::numbers::ln2, near);
}

// Laplace's continued fraction, from where the difference would cancel.
Expr erfc(const Expr& x) {
  bool wide = x.type() == DType::F64;
  double start = wide ? 2.5 : 1.5;
  Expr far = max(x, start), fraction = far;
  for (int term = wide ? 48 : 18; term > 0; --term)
    fraction = far + term * 0.5 / fraction;
  return select(x < start, 1 - x.map(Fn::Erf),
                exp(-(far * far)) * std::numbers::inv_sqrtpi / fraction);
}

} // namespace wherry::graph
