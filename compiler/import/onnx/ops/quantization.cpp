// Quantised tensors. Products are summed exactly in int32, and results round to even and saturate.
#include "compiler/import/onnx/ops/quantization.h"

#include "compiler/import/common/halves.h"
#include "compiler/reference/primitives.h"

#include <wherry/abi.h>

namespace wherry::onnx_import {
namespace {

using Conversion = llvm::function_ref<Expr(const Expr& x, const Expr& scale, const Expr& zero)>;

void checkIntegers(DType type) {
  if (isFloat(type) || type == DType::Bool)
    throw Error(format("it cannot take {} operands", nameOf(type)));
}

/// `x` with zeros to make up `length`. The builder would not fold a large constant that grows.
Expr lengthened(const Expr& x, int64_t axis, const Size& length) {
  const Tensor* known = constantOf(x);
  if (!known || x.size(axis) == length)
    return x.fitted(axis, length);
  Dims dims = known->dims();
  dims[axis] = length.constant();
  return x.like(
      x.g().constant(reference::pad(*known, Tensor(x.type(), {}), Dims(x.rank(), 0), dims)));
}

/// Each block becomes an axis of its own, along which the parameters broadcast.
Expr byBlocks(const Expr& x, const Expr& scale, const Expr& zero, int64_t axis, int64_t block,
              Conversion convert) {
  Size length = x.size(axis);
  bool zeroVaries = zero && zero.count() != 1;
  Expr shared = zero && !zeroVaries ? zero.reshape({}) : zero;
  if (!length.isConstant() || length == 0 || x.rank() == WHERRY_MAX_RANK) {
    Expr blocks = iota(x.g(), length) / Size(block);
    return convert(x, scale.take(blocks, axis), zeroVaries ? zero.take(blocks, axis) : shared);
  }
  block = std::min(block, length.constant());
  Expr whole = lengthened(x, axis, roundUp(length, Size(block)));
  Shape split = join(join(x.shape(0, axis), {scale.size(axis), block}), x.shape(axis + 1));
  return convert(whole.reshape(split), scale.unsqueeze(axis + 1),
                 zeroVaries ? zero.unsqueeze(axis + 1) : shared)
      .reshape(whole.shape())
      .slice(axis, 0, length);
}

/// QuantizeLinear or DequantizeLinear, whose parameters serve the tensor, an axis or blocks.
Expr convertLinearly(Node& node, Conversion convert) {
  Expr x = node.input(0), scale = node.input(1), zero = node.optionalInput(2);
  int64_t axis = node.integer("axis", 1), block = node.integerIn("block_size", 0, INT32_MAX, 0);
  if (block == 0 || scale.count() == 1) {
    auto parameter = [&](size_t at) {
      return perAxis(node.input(at).count() == 1 ? node.input(at) : node.ranked(at, 1), x, axis);
    };
    scale = parameter(1);
    return convert(x, scale, zero ? parameter(2) : zero);
  }
  axis = normalizeAxis(axis, x.rank());
  Shape shape = x.shape();
  shape[axis] = ceilDiv(shape[axis], block);
  scale = node.shaped(1, shape);
  if (zero && zero.count() != 1)
    zero = node.shaped(2, shape);
  return byBlocks(x, scale, zero, axis, block, convert);
}

/// An attribute that names a type, where 0 also means the default.
DType typeOr(Node& node, const char* name, DType fallback) {
  return node.integer(name, 0) == 0 ? fallback : node.type(name);
}

/// Input number `at` less its zero point, which is input number `zeroAt`, if there is one.
Expr centredInput(Node& node, size_t at, int leastRank, size_t zeroAt, int64_t axis) {
  Expr x = node.input(at, leastRank), zero = node.optionalInput(zeroAt);
  checkIntegers(x.type());
  zero = zero ? perAxis(zero, x, axis).to(DType::I32) : zero;
  const Tensor* known = zero ? constantOf(zero) : nullptr;
  if (!zero || (known && llvm::all_of(known->toIntegers(), [](int64_t z) { return z == 0; })))
    return x.to(DType::I32);
  return x.to(DType::I32) - zero;
}

/// The QLinear operators have the scales of their operands and result at inputs 1, 4 and 6.
Value requantize(Node& node, const Expr& sums, int64_t leftAxis, int64_t rightAxis) {
  auto scale = [&](size_t at, int64_t axis) {
    return perAxis(node.input(at), sums, axis).to(DType::F32);
  };
  Expr both = scale(1, leftAxis) * scale(4, rightAxis), zero = node.input(7);
  Expr real = dequantize(sums, both / scale(6, leftAxis), {});
  return quantize(real, real.like(1), perAxis(zero, sums, leftAxis), zero.type());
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

Results importDynamicQuantizeLinear(Node& node) {
  Exprs results = quantizeDynamically(node.input(0));
  return Values(results.begin(), results.end());
}

} // namespace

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

Expr dequantize(const Expr& x, const Expr& scale, const Expr& zero) {
  checkIntegers(x.type());
  return x.like(x.g().dequantize(x, scale.to(DType::F32), zero ? zero : x.like(0.0)));
}

Expr quantize(const Expr& x, const Expr& scale, const Expr& zero, DType type) {
  if (isFloat(type) || type == DType::Bool)
    throw Error(format("it cannot quantise to {}", nameOf(type)));
  Builder& g = x.g();
  return {g, g.quantize(x, scale.to(x.type()), zero ? zero.to(type) : g.scalar(type, 0))};
}

Expr dequantizeBlocks(const Expr& x, const Expr& scale, const Expr& zero, int64_t axis,
                      int64_t block) {
  return byBlocks(x, scale, zero, axis, block, dequantize);
}

Value importQuantizeLinear(Node& node) {
  // It concerns 8-bit floats only.
  node.ignore("saturate");
  DType given = node.input(1).type();
  DType precision = typeOr(node, "precision", isFloat(given) ? given : DType::F32);
  DType type = typeOr(node, "output_dtype", node.anyInput(2) ? node.input(2).type() : DType::U8);
  return convertLinearly(node, [&](const Expr& x, const Expr& scale, const Expr& zero) {
    if (byteWidth(precision) > 2)
      return quantize(x.to(precision), scale, zero, type);
    auto rounded = [&](const Expr& y) { return roundedTo(roundedTo(y, precision), DType::F32); };
    Expr steps = rounded(rounded(x) / rounded(scale));
    return quantize(steps, steps.like(1), zero, type);
  });
}

Value importDequantizeLinear(Node& node) {
  return convertLinearly(node, dequantize).to(typeOr(node, "output_dtype", node.input(1).type()));
}

Exprs quantizeDynamically(const Expr& x) {
  // Threads can share the rows of a tensor, but not the fold of one row.
  constexpr int64_t kLeastRow = 256;
  int64_t first = x.rank();
  while (first > 0 && product(x.shape(first)).estimate() < kLeastRow)
    --first;
  auto limit = [&](Fn fn) { return x.reduce(fn, axesBetween(first, x.rank())).total(fn); };
  Expr low = min(limit(Fn::Min), 0), high = max(limit(Fn::Max), 0);
  Expr scale = select(equal(low, high), 1, (high - low) / 255);
  Expr zero = roundEven(-low / scale).to(DType::U8);
  return {quantize(x, scale, zero, DType::U8), scale, zero};
}

Operators quantizationOperators() {
  return {
      {"ConvInteger", importConvInteger},
      {.name = "DequantizeLinear",
       .import = importDequantizeLinear,
       .note = "Initialisers may also have 4 or 2 bits.",
       .takesSubBytes = true},
      {"DynamicQuantizeLinear", importDynamicQuantizeLinear},
      {"MatMulInteger", importMatMulInteger},
      {"QLinearConv", importQLinearConv},
      {"QLinearMatMul", importQLinearMatMul},
      {"QuantizeLinear", importQuantizeLinear},
  };
}

} // namespace wherry::onnx_import
