// Functions of one operand. Of a byte, each becomes a table once the whole graph is imported.
#include "compiler/import/common/arrays.h"
#include "compiler/import/tflite/fixed_point.h"
#include "compiler/import/tflite/integer.h"
#include "compiler/import/tflite/operators.h"

#include <cmath>

namespace wherry::tflite_import {
namespace {

bool isWide(const Node& node) {
  return node.isQuantized() && node.input(0).type() == DType::I16 && node.result().isQuantized();
}

Expr applied(const Node& node, const Function& function) {
  if (!isWide(node))
    return node.stored(function(node.real(0)));
  Declared x = node.declared(0), result = node.result();
  return narrowed(
      interpolated(node.input(0).to(DType::I32), function, x.scale(), x.zero(), result.scale()),
      result);
}

Importer unary(const Function& function) {
  return [=](Node& node) { return applied(node, function); };
}

Importer unary(Fn fn) {
  return unary([fn](const Expr& x) { return x.map(fn); });
}

/// A quantised operand that is below zero only by rounding gives what zero does.
Importer ofPositive(const Function& function) {
  return [=](Node& node) {
    return applied(node,
                   [&](const Expr& x) { return function(node.isQuantized() ? max(x, 0) : x); });
  };
}

/// A fraction with 15 bits after the point, as the result holds it.
Expr storedFraction(const Node& node, const Expr& fraction) {
  double factor = 0x1p-15 / node.result().scale();
  return narrowed(factor == 1 ? fraction : rescale(fraction, {factor}), node.result());
}

Importer squashing(Fn fn, Expr (*wide)(const Expr&, double)) {
  return [=](Node& node) {
    return isWide(node) ? storedFraction(node, wide(node.centred(0), node.declared(0).scale()))
                        : node.stored(node.real(0).map(fn));
  };
}

/// The slope is 1 above zero. Such a function needs no table, and 16 bits would lose by one.
Expr piecewise(const Node& node, double slopeBelow, double low = -INFINITY,
               double high = INFINITY) {
  if (!node.isQuantized()) {
    Expr x = node.real(0);
    x = slopeBelow == 1 ? x : select(x < 0, x * slopeBelow, x);
    x = std::isfinite(low) ? max(x, low) : x;
    return node.stored(std::isfinite(high) ? min(x, high) : x);
  }
  double factor = node.declared(0).scale() / node.result().scale();
  Expr x = node.centred(0), y = factor == 1 ? x : rescale(x, {factor});
  if (slopeBelow != 1)
    y = select(x < 0, rescale(slopeBelow < 0 ? -x : x, {factor * std::abs(slopeBelow)}), y);
  return narrowed(y, node.result(), {low, high});
}

Importer between(double low, double high) {
  return [=](Node& node) { return piecewise(node, 1, low, high); };
}

Value importAbs(Node& node) {
  return node.isQuantized() ? piecewise(node, -1) : abs(node.input(0));
}

Value importGelu(Node& node) {
  bool byTanh = node.options<fb::GeluOptions>().approximate();
  return applied(node, [&](const Expr& x) { return gelu(x, byTanh); });
}

Value importSoftmax(Node& node) {
  double beta = node.options<fb::SoftmaxOptions>().beta();
  int64_t last = normalizeAxis(-1, node.input(0).rank());
  if (isWide(node))
    return storedFraction(node, softmax16(node.centred(0), node.declared(0).scale() * beta));
  return node.stored((node.real(0) * beta).softmax(last));
}

Value importLogSoftmax(Node& node) {
  int64_t last = normalizeAxis(-1, node.input(0).rank());
  if (node.isQuantized() && byteWidth(node.input(0).type()) == 1) {
    // The sum of exponentials has 20 bits after its point. Its logarithm is found a bit at a time,
    // in 4096ths: that is how many factors of exp(-1 / 4096) bring it down to 1.
    Expr x = node.input(0).to(DType::I32), below = x.reduce(Fn::Max, {last}) - x;
    double scale = node.declared(0).scale();
    Expr table = roundEven(exp(iota(node.g, 256, DType::F64) * -scale) * 0x1p20).to(DType::I32);
    Expr sum = table.take(below, 0).to(DType::I64).sum({last}), logarithm = x.like(0);
    for (int bit = 15; bit >= 0; --bit) {
      Expr less = (sum * std::round(std::exp(-std::exp2(bit - 12)) * 0x1p22)) >> 22;
      logarithm = select(less < 0x1p20, logarithm, logarithm + (1 << bit));
      sum = select(less < 0x1p20, sum, less);
    }
    Expr total = rescale(below, {scale * 4096}) + logarithm;
    return narrowed(rescale(-total, {0x1p-12 / node.result().scale()}), node.result());
  }
  Expr x = node.real(0), shifted = x - x.reduce(Fn::Max, {last});
  return node.stored(shifted - log(exp(shifted).sum({last})));
}

} // namespace

Operators activationOperators() {
  using X = const Expr&;
  Operators all{
      {"ABS", importAbs},
      {"CEIL", unary(Fn::Ceil)},
      {"COS", unary(Fn::Cos)},
      {"ELU", unary([](X x) { return select(x < 0, expm1(x), x); })},
      {"EXP", unary(Fn::Exp)},
      {"FLOOR", unary(Fn::Floor)},
      {"GELU", importGelu},
      {"HARD_SWISH", unary([](X x) { return x * clamp(x + 3, 0, 6) / 6; })},
      {"LEAKY_RELU",
       [](Node& node) { return piecewise(node, node.options<fb::LeakyReluOptions>().alpha()); }},
      {"LOG", ofPositive([](X x) { return log(x); })},
      {"LOGISTIC", squashing(Fn::Sigmoid, logistic16)},
      {"NEG", unary(Fn::Neg)},
      {"RELU", between(0, INFINITY)},
      {"RELU6", between(0, 6)},
      {"RELU_0_TO_1", between(0, 1)},
      {"RELU_N1_TO_1", between(-1, 1)},
      {"ROUND", unary(Fn::Round)},
      {"RSQRT", ofPositive([](X x) { return 1 / sqrt(x); })},
      {"SIGN", unary([](X x) { return (x > 0).to(x.type()) - (x < 0).to(x.type()); })},
      {"SIN", unary(Fn::Sin)},
      {"SQRT", ofPositive([](X x) { return sqrt(x); })},
      {"SQUARE", unary([](X x) { return x * x; })},
      {"TANH", squashing(Fn::Tanh, tanh16)},
  };
  for (Operator& op : all)
    op.import = elementwise(op.import);
  return join(all, {{"LOG_SOFTMAX", importLogSoftmax}, {"SOFTMAX", importSoftmax}});
}

} // namespace wherry::tflite_import
