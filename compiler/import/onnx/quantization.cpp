// Quantised tensors. Products are summed exactly in int32, and results round to even and saturate.
#include "compiler/import/onnx/geometry.h"
#include "compiler/import/onnx/operators.h"

namespace wherry::onnx_import {
namespace {

/// A scale or zero point that is one for the tensor, or one for each position along `axis`.
Expr perAxis(const Expr& parameter, const Expr& x, int64_t axis) {
  if (parameter.count() == 1)
    return parameter.reshape({});
  if (parameter.rank() != 1)
    return parameter;
  axis = normalizeAxis(axis, x.rank());
  x.g().requireEqual(parameter.count(), x.size(axis),
                     format("a scale or zero point of shape {} does not fit axis {} of {}",
                            toString(parameter.shape()), axis, toString(x.shape())));
  return parameter.along(axis, x.rank());
}

/// Input number `at` of QuantizeLinear or DequantizeLinear, which may also be one for each block.
Expr parameterOf(Node& node, size_t at) {
  Expr x = node.input(0), parameter = node.input(at);
  int64_t axis = node.integer("axis", 1), block = node.integerIn("block_size", 0, INT32_MAX, 0);
  if (block == 0 || parameter.count() == 1)
    return perAxis(parameter.count() == 1 ? parameter : node.ranked(at, 1), x, axis);
  axis = normalizeAxis(axis, x.rank());
  Shape shape = x.shape();
  shape[axis] = ceilDiv(shape[axis], block);
  return node.shaped(at, shape).take(iota(node.g, x.size(axis)) / block, axis);
}

/// An attribute that names a type, where 0 also means the default.
DType typeOr(Node& node, const char* name, DType fallback) {
  return node.integer(name, 0) == 0 ? fallback : node.type(name);
}

Expr quantize(const Expr& steps, const Expr& zero, DType type) {
  if (isFloat(type) || type == DType::Bool)
    throw Error(format("it cannot quantise to {}", nameOf(type)));
  return (zero ? roundEven(steps) + zero.to(steps.type()) : roundEven(steps)).to(type);
}

Value importQuantizeLinear(Node& node) {
  // It concerns 8-bit floats only.
  node.ignore("saturate");
  Expr scale = parameterOf(node, 1), zero = node.optionalInput(2) ? parameterOf(node, 2) : Expr();
  DType precision = typeOr(node, "precision", isFloat(scale.type()) ? scale.type() : DType::F32);
  Expr steps = node.input(0).to(precision).widened() / scale.to(precision).widened();
  return quantize(steps.to(precision).widened(), zero,
                  typeOr(node, "output_dtype", zero ? zero.type() : DType::U8));
}

Expr centred(const Expr& x, const Expr& zero) {
  if (isFloat(x.type()))
    throw Error(format("it cannot take {} operands", nameOf(x.type())));
  return zero && scalarOf(zero) != 0.0 ? x.to(DType::I32) - zero.to(DType::I32) : x.to(DType::I32);
}

Value importDequantizeLinear(Node& node) {
  Expr scale = parameterOf(node, 1), zero = node.optionalInput(2) ? parameterOf(node, 2) : Expr();
  return (centred(node.input(0), zero).to(DType::F32) * scale.to(DType::F32))
      .to(typeOr(node, "output_dtype", scale.type()));
}

Results importDynamicQuantizeLinear(Node& node) {
  Expr x = node.input(0), low = min(x.total(Fn::Min), 0), high = max(x.total(Fn::Max), 0);
  Expr scale = select(equal(low, high), 1, (high - low) / 255);
  Expr zero = roundEven(-low / scale).to(DType::U8);
  return Values{quantize(x / scale, zero, DType::U8), scale, zero};
}

/// Input number `at` less its zero point, which is input number `zeroAt`, if there is one.
Expr centredInput(Node& node, size_t at, int leastRank, size_t zeroAt, int64_t axis) {
  Expr x = node.input(at, leastRank), zero = node.optionalInput(zeroAt);
  return centred(x, zero ? perAxis(zero, x, axis) : zero);
}

/// The QLinear operators have the scales of their operands and result at inputs 1, 4 and 6.
Value requantize(Node& node, const Expr& sums, int64_t leftAxis, int64_t rightAxis) {
  auto scale = [&](size_t at, int64_t axis) {
    return perAxis(node.input(at), sums, axis).to(DType::F32);
  };
  Expr both = scale(1, leftAxis) * scale(4, rightAxis), zero = node.input(7);
  return quantize(sums.to(DType::F32) * (both / scale(6, leftAxis)), perAxis(zero, sums, leftAxis),
                  zero.type());
}

Value importMatMulInteger(Node& node) {
  Expr left = centredInput(node, 0, 1, 2, -2);
  return matmul(left, centredInput(node, 1, 1, 3, -1));
}

Value importQLinearMatMul(Node& node) {
  Expr left = centredInput(node, 0, 1, 2, -2);
  return requantize(node, matmul(left, centredInput(node, 3, 1, 5, -1)), -2, -1);
}

Value importConvInteger(Node& node) {
  Expr x = centredInput(node, 0, 3, 2, 1);
  return convolve(node, x, centredInput(node, 1, 3, 3, 0), {});
}

Value importQLinearConv(Node& node) {
  Expr x = centredInput(node, 0, 3, 2, 1), filter = centredInput(node, 3, 3, 5, 0);
  return requantize(node, convolve(node, x, filter, node.optionalInput(8)), 1, 1);
}

} // namespace

Operators quantizationOperators() {
  return {
      {"ConvInteger", importConvInteger},
      {"DequantizeLinear", importDequantizeLinear},
      {"DynamicQuantizeLinear", importDynamicQuantizeLinear},
      {"MatMulInteger", importMatMulInteger},
      {"QLinearConv", importQLinearConv},
      {"QLinearMatMul", importQLinearMatMul},
      {"QuantizeLinear", importQuantizeLinear},
  };
}

} // namespace wherry::onnx_import
