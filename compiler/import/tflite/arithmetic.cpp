// Element-wise operators of two operands or more, and conversions between types.
#include "compiler/import/common/halves.h"
#include "compiler/import/tflite/integer.h"
#include "compiler/import/tflite/operators.h"

#include <cmath>
#include <numbers>

namespace wherry::tflite_import {
namespace {

using Binary = std::function<Expr(const Expr&, const Expr&)>;

/// Two quantised operands in one unit, fine enough to keep `bits` more than the coarser has.
struct Aligned {
  Aligned(const Node& node, int bits) {
    double twiceCoarser = 2 * std::max(node.declared(0).scale(), node.declared(1).scale());
    auto convert = [&](size_t at) {
      double factor = node.declared(at).scale() / twiceCoarser;
      return factor == 0.5 && bits > 0 ? node.centred(at) * (1 << (bits - 1))
                                       : rescale(node.centred(at) * (1 << bits), {factor});
    };
    a = convert(0);
    b = convert(1);
    unit = std::ldexp(twiceCoarser, -bits);
  }

  Expr a, b;
  double unit;
};

/// The power of two that a scale is, near enough.
std::optional<int> exponentOf(const Declared& tensor) {
  double exponent = std::log2(tensor.scale());
  return std::abs(exponent - std::round(exponent)) < 1e-3
             ? std::optional<int>(std::lround(exponent))
             : std::nullopt;
}

/// An int16 operand whose scale is the result's or a power of two below it, at the result's scale.
Expr shiftedToResult(const Node& node, size_t at) {
  std::optional<int> from = exponentOf(node.declared(at)), to = exponentOf(node.result());
  if (node.result().type() != DType::I16 || !from || !to || *to < *from || *to - *from > 30)
    return {};
  return shiftRounding(node.centred(at), *to - *from);
}

template <typename Options, Fn Function>
Value importSum(Node& node) {
  const auto& options = node.options<Options>();
  fb::Activation activation = options.fused_activation_function();
  if (!node.isQuantized())
    return node.stored(clamped(node.real(0).map(Function, node.real(1)), activation));
  Declared result = node.result();
  if (options.pot_scale_int16())
    if (Expr a = shiftedToResult(node, 0), b = shiftedToResult(node, 1); a && b)
      return narrowed(a.map(Function, b), result, activation);
  Aligned operands(node, result.type() == DType::I16 ? 15 : 20);
  return narrowed(rescale(operands.a.map(Function, operands.b), {operands.unit / result.scale()}),
                  result, activation);
}

Value importMul(Node& node) {
  fb::Activation activation = node.options<fb::MulOptions>().fused_activation_function();
  if (!node.isQuantized())
    return node.stored(clamped(node.real(0) * node.real(1), activation));
  double factor = node.declared(0).scale() * node.declared(1).scale() / node.result().scale();
  return narrowed(rescale(node.centred(0) * node.centred(1), {factor}), node.result(), activation);
}

Value importDiv(Node& node) {
  fb::Activation activation = node.options<fb::DivOptions>().fused_activation_function();
  if (!node.isQuantized())
    return node.stored(clamped(node.real(0) / node.real(1), activation));
  double factor = node.declared(0).scale() / (node.declared(1).scale() * node.result().scale());
  Expr a = node.centred(0, DType::I64), b = node.centred(1, DType::I64);
  Expr quotient = divideRounding(select(b < 0, -a, a) << 24, abs(b));
  return narrowed(rescaleExactly(quotient, {std::ldexp(factor, -24)}, 0, DType::I16), node.result(),
                  activation);
}

Value importSquaredDifference(Node& node) {
  if (!node.isQuantized()) {
    Expr difference = node.real(0) - node.real(1);
    return node.stored(difference * difference);
  }
  Aligned operands(node, node.result().type() == DType::I16 ? 0 : 7);
  Expr difference = operands.a - operands.b;
  double factor = operands.unit * operands.unit / node.result().scale();
  return narrowed(rescale(difference * difference, {factor}), node.result());
}

Value importPrelu(Node& node) {
  if (!node.isQuantized())
    return node.stored(select(node.real(0) < 0, node.real(0) * node.real(1), node.real(0)));
  Expr x = node.centred(0);
  double factor = node.declared(0).scale() / node.result().scale();
  Expr below = rescale(x * node.centred(1), {factor * node.declared(1).scale()});
  return narrowed(select(x < 0, below, rescale(x, {factor})), node.result());
}

Importer binary(const Binary& function) {
  return [=](Node& node) { return node.stored(function(node.real(0), node.real(1))); };
}

/// For a function that picks among its operands, and so can take them as they are stored.
Importer extreme(Fn fn) {
  return [=](Node& node) { return requantized(node, 0).map(fn, requantized(node, 1)); };
}

Importer comparison(const Binary& compare) {
  return [=](Node& node) {
    if (!node.isQuantized())
      return compare(node.input(0), node.input(1));
    // Bytes are compared in 256ths.
    if (byteWidth(node.input(0).type()) == 1)
      return compare(rescale(node.centred(0) * 256, {node.declared(0).scale()}),
                     rescale(node.centred(1) * 256, {node.declared(1).scale()}));
    Aligned operands(node, 15);
    return compare(operands.a, operands.b);
  };
}

/// The remainder with the divisor's sign.
Expr floorMod(const Expr& a, const Expr& b) {
  Expr rest = a % b;
  return select(equal(rest, 0) | equal(rest < 0, b < 0), rest, rest + b);
}

Expr floorDivide(const Expr& a, const Expr& b) {
  return isFloat(a.type()) ? floor(a / b) : (a - floorMod(a, b)) / b;
}

Value importAddN(Node& node) {
  Expr total = node.real(0);
  for (size_t at = 1; at < node.inputs.size(); ++at)
    total = total + node.real(at);
  return node.stored(total);
}

Value importSelect(Node& node) { return select(node.input(0), node.input(1), node.input(2)); }

/// The first version takes a vector to choose among rows.
Results importSelectRows(Node& node) {
  if (node.input(0).rank() == 1 && node.input(1).rank() > 1)
    node.inputs[0] = node.input(0).along(0, node.input(1).rank());
  return elementwise(importSelect)(node);
}

Value importQuantize(Node& node) {
  Expr x = node.input(0).widened();
  if (!isFloat(x.type()))
    return requantized(node, 0);
  Declared result = node.result();
  if (!result.isQuantized())
    result.scale();
  // Pixels often fall halfway between two steps, so the way that halves go matters here.
  Expr steps = roundAway(x / perChannel(x, result.axis, x.type(), result.scales));
  Range range = result.range();
  return clamp(steps + perChannel(x, result.axis, result.zeros), range.low, range.high)
      .to(result.type());
}

/// The range moves until 0 is one of its steps.
Value importFakeQuant(Node& node) {
  const auto& options = node.options<fb::FakeQuantOptions>();
  float first = options.narrow_range();
  float last = (1 << bounded("number of bits", options.num_bits(), 2, 16)) - 1;
  float step = (options.max() - options.min()) / (last - first);
  if (!std::isnormal(step) || step < 0)
    throw Error(format("its range is from {} to {}", options.min(), options.max()), kDamaged);
  float zero = std::round(std::clamp(first - options.min() / step, first, last));
  float low = (first - zero) * step, high = (last - zero) * step;
  return node.stored(roundAway((clamp(node.real(0), low, high) - low) * (1 / step)) * step + low);
}

Value importCast(Node& node) {
  Declared result = node.result();
  Expr x = node.input(0);
  if (result.bits() < 8)
    x = clamp(x.to(DType::F32), result.range().low, result.range().high);
  return roundedTo(x, result.type());
}

Value importBitcast(Node& node) { return node.g.bitcast(node.input(0), node.result().type()); }

} // namespace

Expr angle(const Expr& y, const Expr& x) {
  auto isNegative = [](const Expr& v) { return (v < 0) | (1 / v < 0); };
  Expr acute = select(equal(y, 0), 0, select(equal(abs(y), abs(x)), 1, abs(y / x))).map(Fn::Atan);
  Expr size = select(isNegative(x), std::numbers::pi - acute, acute);
  return select(isNegative(y), -size, size);
}

Operators arithmeticOperators() {
  using X = const Expr&;
  Operators all{
      {"ADD", importSum<fb::AddOptions, Fn::Add>},
      {"ADD_N", importAddN},
      {"ATAN2", binary(angle)},
      {"BITCAST", importBitcast},
      {"BITWISE_XOR", binary([](X a, X b) { return a.map(Fn::Xor, b); })},
      {"CAST", importCast},
      {"DEQUANTIZE", [](Node& node) { return node.stored(node.real(0)); }},
      {"DIV", importDiv},
      {"EQUAL", comparison([](X a, X b) { return equal(a, b); })},
      {"FAKE_QUANT", importFakeQuant},
      {"FLOOR_DIV", binary(floorDivide)},
      {"FLOOR_MOD", binary(floorMod)},
      {"GREATER", comparison([](X a, X b) { return a > b; })},
      {"GREATER_EQUAL", comparison([](X a, X b) { return a >= b; })},
      {"LESS", comparison([](X a, X b) { return a < b; })},
      {"LESS_EQUAL", comparison([](X a, X b) { return a <= b; })},
      {"LOGICAL_AND", binary([](X a, X b) { return a & b; })},
      {"LOGICAL_NOT", [](Node& node) { return ~node.input(0); }},
      {"LOGICAL_OR", binary([](X a, X b) { return a | b; })},
      {"MAXIMUM", extreme(Fn::Max)},
      {"MINIMUM", extreme(Fn::Min)},
      {"MUL", importMul},
      {"NOT_EQUAL", comparison([](X a, X b) { return ~equal(a, b); })},
      {"POW", binary([](X a, X b) { return a.map(Fn::Pow, b); })},
      {"PRELU", importPrelu},
      {"QUANTIZE", importQuantize},
      {"RIGHT_SHIFT", binary([](X a, X b) { return a >> b; })},
      {"SELECT_V2", importSelect},
      {"SQUARED_DIFFERENCE", importSquaredDifference},
      {"SUB", importSum<fb::SubOptions, Fn::Sub>},
  };
  for (Operator& op : all)
    op.import = elementwise(op.import);
  all.push_back({"SELECT", importSelectRows});
  return all;
}

} // namespace wherry::tflite_import
