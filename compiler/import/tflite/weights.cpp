#include "compiler/import/tflite/weights.h"

namespace wherry::tflite_import {

DynamicRange::DynamicRange(const Expr& x, const Axes& axes, bool asymmetric) {
  Expr low = asymmetric ? min(x.reduce(Fn::Min, axes), 0) : Expr();
  Expr width = asymmetric ? max(x.reduce(Fn::Max, axes), 0) - low : abs(x).reduce(Fn::Max, axes);
  double steps = asymmetric ? 255 : 127;
  width = select(equal(width, 0), steps, width);
  scale = width / steps;
  inverse = asymmetric ? 1 / scale : steps / width;
  if (asymmetric)
    zero = saturate(roundAway(-128 - low / scale), DType::I8);
}

Expr DynamicRange::quantize(const Expr& x) const {
  Expr steps = roundAway(x * inverse);
  return saturate(zero ? steps + zero : steps, DType::I8).to(DType::I8);
}

Weights::Weights(const Node& node, size_t at, int64_t axis, DType type) {
  Declared tensor = node.declared(at);
  Expr given = node.input(at);
  if (!tensor.isQuantized()) {
    values = given.widened();
    return;
  }
  axis = normalizeAxis(axis, given.rank());
  if (tensor.scales.size() > 1 && tensor.axis != axis)
    throw Error(
        format("its weights have scales along axis {}, but need them along {}", tensor.axis, axis),
        "quantise the model again");
  // The first dynamic-range models called their signed weights uint8.
  values = isFloat(node.result().type()) && tensor.stored == fb::TensorType::UINT8
               ? given.like(node.g.bitcast(given, DType::I8)).to(type)
               : node.centred(at, type);
  scales = tensor.scales;
  if (scales.size() == 1 && constantOf(given))
    scales.resize(std::max<int64_t>(given.size(axis).constant(), 1), double{scales[0]});
}

Weights Weights::stacked(const Node& node, const std::vector<size_t>& inputs, const Shape& shape) {
  Weights all(node, inputs[0], 0);
  all.scales.clear();
  Exprs parts;
  for (size_t at : inputs) {
    node.shaped(at, shape);
    Weights part(node, at, 0);
    parts.push_back(part.values);
    if (part.areIntegers())
      part.scales.resize(knownSizes("its width", shape)[0], double{part.scales[0]});
    llvm::append_range(all.scales, part.scales);
  }
  all.values = concat(parts, 0);
  return all;
}

Factors Weights::factors(double before, double after) const {
  if (!areIntegers())
    throw Error("its input is quantised, but its weights are not", "quantise the model again");
  Factors all;
  for (double scale : scales)
    all.push_back(before * scale / after);
  return all;
}

Expr Weights::project(const Expr& rows, bool asymmetric) const {
  Expr matrix = values.moveAxis(-1, -2);
  if (!areIntegers())
    return matmul(rows, matrix);
  DynamicRange range(rows, {-1}, asymmetric);
  Expr sums = matmul(range.quantize(rows).to(DType::I32), matrix);
  return unscaled(sums, range, matrix.sum({-2}), sums.rank() - 1);
}

Expr Weights::unscaled(const Expr& sums, const DynamicRange& range, const Expr& totals,
                       int64_t channels) const {
  Expr centred = range.zero ? sums - range.zero.to(DType::I32) * totals : sums;
  return centred.to(DType::F32) * (range.scale * perChannel(sums, channels, DType::F32, scales));
}

} // namespace wherry::tflite_import
