#include "compiler/import/onnx/ops/activations.h"

#include "compiler/import/onnx/operators.h"

namespace wherry::onnx_import {
namespace {

Expr leaky(const Expr& x, const Operand& slope) { return select(x < 0, x * slope, x); }
Expr elu(const Expr& x, double alpha, double width = 1) {
  return select(x < 0, (exp(x / width) - 1) * alpha, x);
}
Expr hardSigmoid(const Expr& x, double alpha, double beta) { return clamp(x * alpha + beta, 0, 1); }

/// log(1 + exp(x)), in a form that cannot overflow.
Expr softplus(const Expr& x) { return max(x, 0) + log1p(exp(-abs(x))); }

struct Parameter {
  const char* attribute;
  double fallback;
};

struct Function {
  const char* name;
  Expr (*apply)(const Expr& x, double alpha, double beta);
  std::vector<Parameter> parameters;
  bool isOperator = true; ///< If not, only other operators' attributes name it.
};

const std::vector<Function>& functions() {
  using X = const Expr&;
  using P = double;
  static const std::vector<Function> table{
      {"Affine", [](X x, P a, P b) { return x * a + b; }, {{"alpha", 1}, {"beta", 0}}, false},
      {"Celu", [](X x, P a, P) { return elu(x, a, a); }, {{"alpha", 1}}},
      {"Clip", [](X x, P a, P b) { return clamp(x, a, b); }, {{"min", 0}, {"max", 6}}, false},
      {"Elu", [](X x, P a, P) { return elu(x, a); }, {{"alpha", 1}}},
      {"HardSigmoid", hardSigmoid, {{"alpha", 0.2}, {"beta", 0.5}}},
      {"HardSwish", [](X x, P, P) { return x * hardSigmoid(x, 1.0 / 6, 0.5); }},
      {"LeakyRelu", [](X x, P a, P) { return leaky(x, a); }, {{"alpha", 0.01}}},
      {"Mish", [](X x, P, P) { return x * tanh(softplus(x)); }},
      {"Relu", [](X x, P, P) { return max(x, 0); }},
      {"ScaledTanh",
       [](X x, P a, P b) { return tanh(x * b) * a; },
       {{"alpha", 1}, {"beta", 1}},
       false},
      {"Selu",
       [](X x, P a, P gamma) { return elu(x, a) * gamma; },
       {{"alpha", 1.6732632423543772}, {"gamma", 1.0507009873554805}}},
      {"Sigmoid", [](X x, P, P) { return sigmoid(x); }},
      {"Softplus", [](X x, P, P) { return softplus(x); }},
      {"Softsign", [](X x, P, P) { return x / (abs(x) + 1); }},
      {"Swish", [](X x, P a, P) { return swish(x, a); }, {{"alpha", 1}}},
      {"Tanh", [](X x, P, P) { return tanh(x); }},
      {"ThresholdedRelu", [](X x, P a, P) { return select(x > a, x, 0); }, {{"alpha", 1}}},
  };
  return table;
}

Expr geluOf(Node& node) {
  return gelu(node.input(0).widened(), node.choice("approximate", {"none", "tanh"}) == "tanh");
}

Expr gated(Node& node, const Expr& gate) {
  return (gate * node.shaped(1, gate.shape()).widened()).to(node.input(0).type());
}

Value importShrink(Node& node) {
  Expr x = isFloat(node.input(0).type()) ? node.input(0) : node.input(0).to(DType::F64);
  double bias = node.real("bias", 0), limit = node.real("lambd", 0.5);
  return select(x < -limit, x + bias, select(x <= limit, 0, x - bias)).to(node.input(0).type());
}

} // namespace

Activation namedActivation(const std::string& name, std::vector<double>& alphas,
                           std::vector<double>& betas) {
  for (const Function& function : functions()) {
    if (!llvm::StringRef(name).equals_insensitive(function.name))
      continue;
    std::array<double, 2> values{};
    for (auto [parameter, given, value] :
         llvm::zip(function.parameters, std::array{&alphas, &betas}, values)) {
      value = given->empty() ? parameter.fallback : given->front();
      if (!given->empty())
        given->erase(given->begin());
    }
    return [=](const Expr& x) { return function.apply(x, values[0], values[1]); };
  }
  throw Error(format("the activation {} is not supported", quote(name)));
}

Operators activationOperators() {
  Operators operators{
      {"GeGLU", [](Node& node) { return gated(node, geluOf(node)); }},
      {"Gelu", [](Node& node) { return geluOf(node).to(node.input(0).type()); }},
      {"PRelu", [](Node& node) { return leaky(node.input(0), node.input(1)); }},
      {"Shrink", importShrink},
      {"SwiGLU",
       [](Node& node) {
         return gated(node, swish(node.input(0).widened(), node.real("alpha", 1)));
       }},
  };
  for (const Function& function : functions()) {
    auto import = [&function](Node& node) {
      std::array<double, 2> values{};
      for (auto [parameter, value] : llvm::zip(function.parameters, values))
        value = node.real(parameter.attribute, parameter.fallback);
      return function.apply(node.input(0).widened(), values[0], values[1]).to(node.input(0).type());
    };
    if (function.isOperator)
      operators.push_back({function.name, import});
  }
  return operators;
}

} // namespace wherry::onnx_import
