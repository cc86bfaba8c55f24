// The circular and hyperbolic functions, and their inverses.
#include "compiler/import/common/elementary.h"
#include "compiler/import/onnx/operators.h"

namespace wherry::onnx_import {
namespace {

auto formula(Expr (*function)(const Expr& x)) {
  return
      [function](Node& node) { return function(node.input(0).widened()).to(node.input(0).type()); };
}

} // namespace

Operators transcendentalOperators() {
  using X = const Expr&;
  return {
      {"Acos", formula(arcCosine)},
      {"Acosh", formula(areaCosine)},
      {"Asin", formula(arcSine)},
      {"Asinh", formula(areaSine)},
      {"Atan", formula([](X x) { return x.map(Fn::Atan); })},
      {"Atanh", formula(areaTangent)},
      {"Cos", formula([](X x) { return x.map(Fn::Cos); })},
      {"Cosh", formula(hyperbolicCosine)},
      {"Expm1", formula(expm1)},
      {"Log1p", formula(log1p)},
      {"Sin", formula([](X x) { return x.map(Fn::Sin); })},
      {"Sinh", formula(hyperbolicSine)},
      {"Tan", formula(tangent)},
  };
}

} // namespace wherry::onnx_import
