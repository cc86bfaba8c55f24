// Arithmetic, comparisons, logic and casts.
#include "compiler/import/common/halves.h"
#include "compiler/import/onnx/operators.h"

#include <cmath>

namespace wherry::onnx_import {
namespace {

auto unary(Fn fn) {
  return [fn](Node& node) { return node.g.map(fn, node.input(0)); };
}

auto binary(Fn fn) {
  return [fn](Node& node) { return node.g.map(fn, {node.input(0), node.input(1)}); };
}

auto swapped(Fn fn) {
  return [fn](Node& node) { return node.g.map(fn, {node.input(1), node.input(0)}); };
}

auto variadic(Fn fn) {
  return [fn](Node& node) {
    std::vector<Value> inputs = node.inputs();
    Value result = inputs[0];
    for (Value input : llvm::drop_begin(inputs))
      result = node.g.map(fn, {result, input});
    return result;
  };
}

auto rounding(Fn fn) {
  return [fn](Node& node) {
    return isFloat(node.input(0).type()) ? node.input(0).map(fn) : node.input(0);
  };
}

Value importMean(Node& node) {
  return node.g.map(Fn::Div, variadic(Fn::Add)(node), node.inputs().size());
}

Value importMod(Node& node) {
  Expr divisor = node.input(1), rest = node.input(0) % divisor;
  if (node.flag("fmod"))
    return rest;
  // The result takes the divisor's sign, even if it is 0.
  Expr zero = isFloat(rest.type()) ? select(divisor < 0, rest.like(-0.0), 0) : rest;
  return select(equal(rest, 0), zero, select(equal(rest < 0, divisor < 0), rest, rest + divisor));
}

Value importBitShift(Node& node) {
  node.text("direction");
  bool left = node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return binary(left ? Fn::ShiftLeft : Fn::ShiftRight)(node);
}

Value importPow(Node& node) {
  Builder& g = node.g;
  Value x = node.input(0), y = node.input(1);
  DType type = dtypeOf(x);
  if (scalarOf(y) == 2.0 || scalarOf(y) == 3.0) {
    Value square = g.mul(x, x);
    return g.withRank(scalarOf(y) == 2.0 ? square : g.mul(square, x), rankOf(y));
  }
  if (Expr base = node.input(0).widened(); isFloat(type) || !isFloat(dtypeOf(y)))
    return base.map(Fn::Pow, g.convert(y, base.type())).to(type);
  return g.convert(g.map(Fn::Pow, {g.convert(x, DType::F64), g.convert(y, DType::F64)}), type);
}

Value importSign(Node& node) {
  Builder& g = node.g;
  Value x = node.input(0);
  DType type = dtypeOf(x);
  Value positive = g.map(Fn::Less, {g.scalar(type, 0), x});
  return g.select(positive, g.scalar(type, 1),
                  g.select(g.map(Fn::Less, x, 0), g.scalar(type, -1), x));
}

Value importClip(Node& node) {
  Builder& g = node.g;
  Value x = node.input(0);
  auto limit = [&](const char* name, size_t at) -> Value {
    if (node.opset() >= 11)
      return node.optionalInput(at) ? g.reshape(node.input(at), {}) : nullptr;
    return node.has(name) ? g.scalar(dtypeOf(x), node.real(name)) : nullptr;
  };
  if (Value low = limit("min", 1))
    x = g.map(Fn::Max, {x, low});
  if (Value high = limit("max", 2))
    x = g.map(Fn::Min, {x, high});
  return x;
}

Value importIsInf(Node& node) {
  Builder& g = node.g;
  Value x = node.input(0);
  auto is = [&](const char* wanted, double value) {
    return g.map(Fn::Equal, x, node.flag(wanted, true) ? value : NAN);
  };
  Value negative = is("detect_negative", -INFINITY);
  return g.map(Fn::Or, {negative, is("detect_positive", INFINITY)});
}

Value castTo(Node& node, DType type) {
  // These concern 8-bit floats only.
  node.ignore("saturate");
  node.ignore("round_mode");
  return roundedTo(node.input(0), type);
}

} // namespace

Operators elementwiseOperators() {
  return {
      {"Abs", unary(Fn::Abs)},
      {"Add", binary(Fn::Add)},
      {"And", binary(Fn::And)},
      {"BitCast", [](Node& node) { return node.g.bitcast(node.input(0), node.type("to")); }},
      {"BitShift", importBitShift},
      {"BitwiseAnd", binary(Fn::And)},
      {"BitwiseNot", unary(Fn::Not)},
      {"BitwiseOr", binary(Fn::Or)},
      {"BitwiseXor", binary(Fn::Xor)},
      {"Cast", [](Node& node) { return castTo(node, node.type("to")); }},
      {"CastLike", [](Node& node) { return castTo(node, dtypeOf(node.input(1))); }},
      {"Ceil", rounding(Fn::Ceil)},
      {"Clip", importClip},
      {"Div", binary(Fn::Div)},
      {"Equal", binary(Fn::Equal)},
      {"Erf", unary(Fn::Erf)},
      {"Exp", unary(Fn::Exp)},
      {"Floor", rounding(Fn::Floor)},
      {"Greater", swapped(Fn::Less)},
      {"GreaterOrEqual", swapped(Fn::LessEqual)},
      {"IsInf", importIsInf},
      {"IsNaN",
       [](Node& node) {
         return node.g.map(Fn::Not, node.g.map(Fn::Equal, {node.input(0), node.input(0)}));
       }},
      {"Less", binary(Fn::Less)},
      {"LessOrEqual", binary(Fn::LessEqual)},
      {"Log", unary(Fn::Log)},
      {"Max", variadic(Fn::Max)},
      {"Mean", importMean},
      {"Min", variadic(Fn::Min)},
      {"Mod", importMod},
      {"Mul", binary(Fn::Mul)},
      {"Neg", unary(Fn::Neg)},
      {"Not", unary(Fn::Not)},
      {"Or", binary(Fn::Or)},
      {"Pow", importPow},
      {"Reciprocal",
       [](Node& node) {
         return node.g.div(node.g.scalar(dtypeOf(node.input(0)), 1), node.input(0));
       }},
      {"Round", rounding(Fn::Round)},
      {"Sign", importSign},
      {"Sqrt", unary(Fn::Sqrt)},
      {"Sub", binary(Fn::Sub)},
      {"Sum", variadic(Fn::Add)},
      {"Where",
       [](Node& node) { return node.g.select(node.input(0), node.input(1), node.input(2)); }},
      {"Xor", binary(Fn::Xor)},
  };
}

} // namespace wherry::onnx_import
