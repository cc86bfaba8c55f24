#include "compiler/import/onnx/operators.h"

#include <numbers>

namespace wherry::onnx_import {
namespace {

Value hardSigmoid(Builder& g, Value x, double alpha, double beta) {
  return g.map(Fn::Min, g.map(Fn::Max, g.map(Fn::Add, g.map(Fn::Mul, x, alpha), beta), 0), 1);
}

Value leaky(Builder& g, Value x, Value slope) {
  return g.select(g.map(Fn::Less, x, 0), g.mul(x, slope), x);
}

Value elu(Builder& g, Value x, double alpha, double width = 1) {
  Value negative =
      g.map(Fn::Mul, g.map(Fn::Sub, g.map(Fn::Exp, g.map(Fn::Div, x, width)), 1), alpha);
  return g.select(g.map(Fn::Less, x, 0), negative, x);
}

/// log(1 + exp(x)), in a form that cannot overflow.
Value softplus(Builder& g, Value x) {
  Value small = g.map(Fn::Exp, g.map(Fn::Neg, g.map(Fn::Abs, x))), sum = g.map(Fn::Add, small, 1);
  // The second term restores what rounding took from `small` when 1 was added.
  Value lost = g.div(g.sub(small, g.map(Fn::Sub, sum, 1)), sum);
  return g.add(g.map(Fn::Max, x, 0), g.add(g.map(Fn::Log, sum), lost));
}

Value importGelu(Node& node) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  Builder& g = node.g;
  Value x = node.input(0), odd;
  if (node.choice("approximate", {"none", "tanh"}) == "tanh") {
    Value cubic = g.mul(x, g.map(Fn::Add, g.map(Fn::Mul, g.mul(x, x), 0.044715), 1));
    odd = g.map(Fn::Tanh, g.map(Fn::Mul, cubic, sqrt2 * inv_sqrtpi));
  } else {
    odd = g.map(Fn::Erf, g.map(Fn::Mul, x, 1 / sqrt2));
  }
  return g.mul(g.map(Fn::Mul, x, 0.5), g.map(Fn::Add, odd, 1));
}

Value importShrink(Node& node) {
  Builder& g = node.g;
  Value x = node.input(0);
  double bias = node.real("bias", 0), limit = node.real("lambd", 0.5);
  Value above =
      g.select(g.map(Fn::LessEqual, x, limit), g.scalar(dtypeOf(x), 0), g.map(Fn::Sub, x, bias));
  return g.select(g.map(Fn::Less, x, -limit), g.map(Fn::Add, x, bias), above);
}

/// An operator of one input.
auto activation(Value (*function)(Node& node, Builder& g, Value x)) {
  return [function](Node& node) { return function(node, node.g, node.input(0)); };
}

} // namespace

Operators activationOperators() {
  return {
      {"Celu", activation([](Node& node, Builder& g, Value x) {
         return elu(g, x, node.real("alpha", 1), node.real("alpha", 1));
       })},
      {"Elu", activation([](Node& node, Builder& g, Value x) {
         return elu(g, x, node.real("alpha", 1));
       })},
      {"Gelu", importGelu},
      {"HardSigmoid", activation([](Node& node, Builder& g, Value x) {
         return hardSigmoid(g, x, node.real("alpha", 0.2), node.real("beta", 0.5));
       })},
      {"HardSwish", activation([](Node&, Builder& g, Value x) {
         return g.mul(x, hardSigmoid(g, x, 1.0 / 6, 0.5));
       })},
      {"LeakyRelu", activation([](Node& node, Builder& g, Value x) {
         return leaky(g, x, g.scalar(dtypeOf(x), node.real("alpha", 0.01)));
       })},
      {"Mish", activation([](Node&, Builder& g, Value x) {
         return g.mul(x, g.map(Fn::Tanh, softplus(g, x)));
       })},
      {"PRelu",
       activation([](Node& node, Builder& g, Value x) { return leaky(g, x, node.input(1)); })},
      {"Relu", activation([](Node&, Builder& g, Value x) { return g.map(Fn::Max, x, 0); })},
      {"Selu", activation([](Node& node, Builder& g, Value x) {
         return g.map(Fn::Mul, elu(g, x, node.real("alpha", 1.6732632423543772)),
                      node.real("gamma", 1.0507009873554805));
       })},
      {"Shrink", importShrink},
      {"Softplus", activation([](Node&, Builder& g, Value x) { return softplus(g, x); })},
      {"Softsign", activation([](Node&, Builder& g, Value x) {
         return g.div(x, g.map(Fn::Add, g.map(Fn::Abs, x), 1));
       })},
      {"Swish", activation([](Node& node, Builder& g, Value x) {
         return g.mul(x, g.map(Fn::Sigmoid, g.map(Fn::Mul, x, node.real("alpha", 1))));
       })},
      {"ThresholdedRelu", activation([](Node& node, Builder& g, Value x) {
         Value above = g.map(Fn::Less, {g.scalar(dtypeOf(x), node.real("alpha", 1)), x});
         return g.select(above, x, g.scalar(dtypeOf(x), 0));
       })},
  };
}

} // namespace wherry::onnx_import
