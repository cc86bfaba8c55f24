// The circular and hyperbolic functions and their inverses, in forms that neither cancel near 0 nor
// overflow before their result does.
#include "compiler/import/onnx/operators.h"

#include <numbers>

namespace wherry::onnx_import {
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

auto formula(Expr (*function)(const Expr& x)) {
  return
      [function](Node& node) { return function(node.input(0).widened()).to(node.input(0).type()); };
}

} // namespace

Operators transcendentalOperators() {
  using X = const Expr&;
  return {
      {"Acos", formula([](X x) { return sqrt((1 - x) / (x + 1)).map(Fn::Atan) * 2; })},
      {"Acosh", formula(areaCosine)},
      {"Asin", formula([](X x) { return (x / sqrt((1 - x) * (x + 1))).map(Fn::Atan); })},
      {"Asinh", formula(areaSine)},
      {"Atan", formula([](X x) { return x.map(Fn::Atan); })},
      {"Atanh", formula([](X x) { return (log1p(x) - log1p(-x)) * 0.5; })},
      {"Cos", formula([](X x) { return x.map(Fn::Cos); })},
      {"Cosh", formula([](X x) { return halfSum(x, 1); })},
      {"Expm1", formula(expm1)},
      {"Log1p", formula(log1p)},
      {"Sin", formula([](X x) { return x.map(Fn::Sin); })},
      {"Sinh", formula(hyperbolicSine)},
      {"Tan", formula([](X x) { return x.map(Fn::Sin) / x.map(Fn::Cos); })},
  };
}

} // namespace wherry::onnx_import
