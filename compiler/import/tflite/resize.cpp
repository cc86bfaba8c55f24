// Resizing, one axis at a time. With static sizes the positions and weights fold to constants.
#include "compiler/import/common/sampling.h"
#include "compiler/import/tflite/integer.h"
#include "compiler/import/tflite/operators.h"

namespace wherry::tflite_import {
namespace {

/// Integer pixels are weighted with this many bits after the point, along each axis.
constexpr int kWeightBits = 10;

struct Axis {
  int64_t number;
  Size from, to;
  /// Inputs for each output, as a fraction.
  Size numerator, denominator;

  /// Where in the input each output lies, with `offset` added before scaling.
  Expr positions(Builder& g, double offset) const {
    Expr at = iota(g, to, DType::F32);
    return (at + offset) * (at.like(numerator) / denominator);
  }

  Expr take(const Expr& x, const Expr& positions) const {
    return x.take(clamp(positions, 0, from - 1).to(DType::I32), number);
  }
};

std::vector<Axis> axesOf(const Node& node, bool alignsCorners) {
  Shape sizes = node.counts(1);
  checkLength("its size", sizes.size(), 2);
  std::vector<Axis> axes;
  for (auto [at, to] : llvm::enumerate(sizes)) {
    Size from = node.ranked(0, 4).size(at + 1);
    node.g.requireAtLeast(min(from, to), 1, "it resizes from or to nothing");
    Size corner = alignsCorners ? min(max(to - 1, 0), 1) : 0;
    if (from != to)
      axes.push_back({static_cast<int64_t>(at) + 2, from, to, from - corner, to - corner});
  }
  return axes;
}

Value importNearest(Node& node) {
  const auto& options = node.options<fb::ResizeNearestNeighborOptions>();
  Expr x = channelsFirst(node.ranked(0, 4));
  for (const Axis& axis : axesOf(node, options.align_corners())) {
    Expr at = axis.positions(node.g, options.half_pixel_centers() ? 0.5 : 0);
    x = axis.take(x, options.align_corners() ? roundAway(at) : floor(at));
  }
  return channelsLast(x);
}

/// LiteRT rounds the ratio of the sizes for signed pixels, and not for uint8.
Expr fixedPositions(Builder& g, const Axis& axis, bool centres, bool roundsRatio) {
  constexpr int kOne = 1 << kWeightBits;
  Expr at = iota(g, axis.to), denominator = at.like(axis.denominator);
  Expr scaled = at.like(axis.numerator) * kOne, ratio = divideRounding(scaled, denominator);
  at = roundsRatio ? at * ratio + (ratio >> 1) * centres
                   : divideRounding((at * 2 + centres) * scaled, denominator * 2);
  return clamp(at - (centres ? kOne >> 1 : 0), 0, (axis.from - 1) * kOne);
}

Value importBilinear(Node& node) {
  const auto& options = node.options<fb::ResizeBilinearOptions>();
  bool centres = options.half_pixel_centers();
  Expr x = channelsFirst(node.ranked(0, 4)), y = x.widened();
  std::vector<Axis> axes = axesOf(node, options.align_corners());
  for (const Axis& axis : axes) {
    if (isFloat(x.type())) {
      Expr at = axis.positions(node.g, centres ? 0.5 : 0) - (centres ? 0.5 : 0), sum;
      for (const auto& [position, weight] : linearTaps(at)) {
        Expr term = axis.take(y, position) * weight.to(y.type()).along(axis.number, 4);
        sum = sum ? sum + term : term;
      }
      y = sum;
      continue;
    }
    DType wide = byteWidth(x.type()) == 1 ? DType::I32 : DType::I64;
    Expr at = fixedPositions(node.g, axis, centres, isSignedInteger(x.type()));
    Expr weight = (at & ((1 << kWeightBits) - 1)).to(wide).along(axis.number, 4);
    y = axis.take(y, at >> kWeightBits).to(wide) * ((1 << kWeightBits) - weight) +
        axis.take(y, (at >> kWeightBits) + 1).to(wide) * weight;
  }
  if (!isFloat(x.type()))
    y = shiftRounding(y, kWeightBits * std::ssize(axes));
  return channelsLast(y.to(x.type()));
}

} // namespace

Operators resizeOperators() {
  return {{"RESIZE_BILINEAR", importBilinear}, {"RESIZE_NEAREST_NEIGHBOR", importNearest}};
}

} // namespace wherry::tflite_import
