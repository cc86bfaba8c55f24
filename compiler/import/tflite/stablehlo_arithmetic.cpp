// StableHLO's element-wise operators and products.
#include "compiler/import/common/geometry.h"
#include "compiler/import/tflite/operators.h"

namespace wherry::tflite_import {
namespace {

/// Of bools, a sum is their `or` and a product their `and`.
Importer binary(Fn fn) {
  return elementwise([=](Node& node) {
    bool logical = node.input(0).type() == DType::Bool && (fn == Fn::Add || fn == Fn::Mul);
    return node.stored(node.real(0).map(!logical        ? fn
                                        : fn == Fn::Add ? Fn::Or
                                                        : Fn::And,
                                        node.real(1)));
  });
}

Value importCbrt(Node& node) {
  Expr x = node.real(0), root = pow(abs(x), 1.0 / 3);
  // One step of Newton's method makes up for an exponent that is not quite a third.
  Expr finer = root + (abs(x) / (root * root) - root) / 3;
  root = select(isNan(finer), root, finer);
  return node.stored(select(x < 0, -root, root));
}

/// Integers that are in the order of these floats, with -0 below 0 and NaN at the ends.
Expr totallyOrdered(const Expr& x) {
  Expr bits = x.like(x.g().bitcast(x, x.type() == DType::F64 ? DType::I64 : DType::I32));
  // Infinity saturates, to all bits but the sign.
  return select(bits < 0, bits.map(Fn::Xor, INFINITY), bits);
}

Value importCompare(Node& node) {
  enum { kEqual, kUnequal, kNotLess, kGreater, kNotGreater, kLess };
  constexpr unsigned kTotalOrder = 2;
  const auto& options = node.options<fb::StablehloCompareOptions>();
  auto operand = [&](size_t at) {
    Expr x = node.real(at);
    if (x.type() == DType::Bool)
      return x.to(DType::U8);
    return isFloat(x.type()) && options.compare_type() == kTotalOrder ? totallyOrdered(x) : x;
  };
  Expr a = operand(0), b = operand(1);
  switch (bounded("direction", options.comparison_direction(), kEqual, kLess)) {
  case kEqual: return equal(a, b);
  case kUnequal: return ~equal(a, b);
  case kNotLess: return a >= b;
  case kGreater: return a > b;
  case kNotGreater: return a <= b;
  default: return a < b;
  }
}

/// Integers are multiplied in the type of the result.
Expr factor(const Node& node, size_t at) {
  Expr x = node.real(at);
  return isFloat(x.type()) ? x : x.to(node.result().type());
}

Value importDotGeneral(Node& node) {
  const auto& options = node.options<fb::StablehloDotGeneralOptions>();
  // An operand as [batch, its own axes, those that are summed], and the sizes that make those up.
  struct Side {
    Expr x;
    Shape batch, own, summed;
  };
  auto sideOf = [&](size_t at, const Dims& batch, const Dims& summed) {
    Expr x = factor(node, at);
    Axes named = normalizeAxes(join(batch, summed), x.rank()), own = otherAxes(named, x.rank());
    named.insert(named.begin() + std::ssize(batch), own.begin(), own.end());
    x = x.transpose(named);
    int64_t first = std::ssize(batch), end = first + std::ssize(own);
    Side side{x, x.shape(0, first), x.shape(first, end), x.shape(end)};
    side.x = x.reshape({product(side.batch), product(side.own), product(side.summed)});
    return side;
  };
  Side a = sideOf(0, listOf(options.lhs_batching_dimensions()),
                  listOf(options.lhs_contracting_dimensions()));
  Side b = sideOf(1, listOf(options.rhs_batching_dimensions()),
                  listOf(options.rhs_contracting_dimensions()));
  checkLength("its second list of batch axes", b.batch.size(), a.batch.size());
  checkLength("its second list of summed axes", b.summed.size(), a.summed.size());
  for (auto [size, other] : llvm::zip(join(a.batch, a.summed), join(b.batch, b.summed)))
    node.g.requireEqual(size, other, "its operands differ along an axis that they share");
  return node.stored(matmul(a.x, b.x.moveAxis(1, 2)).reshape(join(join(a.batch, a.own), b.own)));
}

Value importConvolution(Node& node) {
  const auto& options = node.options<fb::StablehloConvolutionOptions>();
  if (options.batch_group_count() > 1)
    throw Error("it has batch groups, which only a gradient needs",
                "convert the model for inference");
  Expr x = factor(node, 0);
  int64_t axes = bounded("number of spatial axes", x.rank() - 2, 1, 3);
  x = x.transpose(join({options.input_batch_dimension(), options.input_feature_dimension()},
                       listOf(options.input_spatial_dimensions())));
  node.ranked(1, x.rank());
  Expr filter = factor(node, 1).transpose(
      join({options.kernel_output_feature_dimension(), options.kernel_input_feature_dimension()},
           listOf(options.kernel_spatial_dimensions())));
  Dims taps = knownSizes("the filter's size", filter.shape(2));
  Dims padding = entriesOf("padding", options.padding(), 2 * axes, -kMaxExtent, 0);
  Dims spreads = entriesOf("dilation", options.lhs_dilation(), axes, 1, 1);
  Dims flips = listOf(options.window_reversal());
  Geometry geometry({taps, entriesOf("stride", options.window_strides(), axes, 1, 1),
                     entriesOf("dilation", options.rhs_dilation(), axes, 1, 1), Shape(axes, 0)},
                    x.shape(2), /*same=*/false);
  for (int64_t axis = 0; axis < axes; ++axis) {
    extent("filter's size", taps[axis]);
    int64_t before = padding[2 * axis], after = padding[2 * axis + 1];
    x = spreadOut(x, x.like(0), axis + 2, spreads[axis], std::min<int64_t>(before, 0),
                  std::min<int64_t>(after, 0));
    geometry.window.before[axis] = std::max<int64_t>(before, 0);
    geometry.after[axis] = std::max<int64_t>(after, 0);
    if (axis < std::ssize(flips) && flips[axis] != 0)
      filter = filter.reversed(axis + 2);
  }
  geometry.inputs = x.shape(2);
  geometry.slide(node.g, /*roundsUp=*/false);
  Axes order =
      normalizeAxes(join({options.output_batch_dimension(), options.output_feature_dimension()},
                         listOf(options.output_spatial_dimensions())),
                    x.rank());
  checkLength("its list of the result's axes", order.size(), x.rank());
  int64_t groups = extent("number of groups", options.feature_group_count());
  Expr y = x.like(node.g.conv(x, filter, geometry.window, groups, geometry.outputs));
  return node.stored(y).transpose(inverse(order));
}

} // namespace

Operators stableHloArithmeticOperators() {
  return {
      {"STABLEHLO_ABS", sameAs("ABS")},
      {"STABLEHLO_ADD", binary(Fn::Add)},
      {"STABLEHLO_AND", binary(Fn::And)},
      {"STABLEHLO_CBRT", elementwise(importCbrt)},
      {"STABLEHLO_CLAMP",
       [](Node& node) { return node.stored(clamp(node.real(1), node.real(0), node.real(2))); }},
      {"STABLEHLO_COMPARE", elementwise(importCompare)},
      {"STABLEHLO_CONVERT", sameAs("CAST")},
      {"STABLEHLO_CONVOLUTION", importConvolution},
      {"STABLEHLO_COSINE", sameAs("COS")},
      {"STABLEHLO_DIVIDE", binary(Fn::Div)},
      {"STABLEHLO_DOT_GENERAL", importDotGeneral},
      {"STABLEHLO_EXPONENTIAL", sameAs("EXP")},
      {"STABLEHLO_FLOOR", sameAs("FLOOR")},
      {"STABLEHLO_LOG", sameAs("LOG")},
      {"STABLEHLO_LOGISTIC", sameAs("LOGISTIC")},
      {"STABLEHLO_MAXIMUM", binary(Fn::Max)},
      {"STABLEHLO_MINIMUM", binary(Fn::Min)},
      {"STABLEHLO_MULTIPLY", binary(Fn::Mul)},
      {"STABLEHLO_NEGATE", sameAs("NEG")},
      {"STABLEHLO_OR", binary(Fn::Or)},
      {"STABLEHLO_POWER", binary(Fn::Pow)},
      {"STABLEHLO_REMAINDER", binary(Fn::Rem)},
      {"STABLEHLO_RSQRT", sameAs("RSQRT")},
      {"STABLEHLO_SELECT", sameAs("SELECT_V2")},
      {"STABLEHLO_SHIFT_LEFT", binary(Fn::ShiftLeft)},
      {"STABLEHLO_SUBTRACT", binary(Fn::Sub)},
      {"STABLEHLO_TANH", sameAs("TANH")},
  };
}

} // namespace wherry::tflite_import
