// Resize, one axis at a time: each output is a few gathered inputs, weighted. With static sizes the
// positions and weights fold to constants.
#include "compiler/import/common/sampling.h"
#include "compiler/import/onnx/operators.h"

#include <cmath>

namespace wherry::onnx_import {
namespace {

constexpr double kMaxScale = 1e6;

struct Axis {
  int64_t number;
  Size from, to;
  /// Outputs for each input, as a fraction. Kept apart so that a position that is a whole number
  /// comes out as exactly that.
  Expr numerator, denominator;
  /// The part of the input that tf_crop_and_resize takes, from 0 to 1.
  Expr start, end;
};

/// The elements of a vector. Those of a concatenation stay constant if their part is.
Exprs elementsOf(const Expr& vector) {
  auto joined = vector.getDefiningOp<ConcatOp>();
  Exprs elements;
  for (Value part : joined ? mlir::ValueRange(joined.getInputs()) : ArrayRef<Value>(vector))
    for (int64_t at = 0; at < countOf(part).constant(); ++at)
      elements.push_back(vector.like(part).at(0, at));
  return elements;
}

/// floor(size * scale), as an expression of the size where there is one.
Size scaled(const Size& size, const Expr& scale) {
  scale.g().require((scale > 0) & (scale < kMaxScale), "a scale is out of range");
  std::optional<double> known = scalarOf(scale);
  for (int64_t denominator = 1; known && !size.isConstant() && denominator <= 1024; ++denominator)
    if (double numerator = std::round(*known * denominator);
        float(numerator / denominator) == float(*known))
      return floorDiv(size * int64_t(numerator), denominator);
  // In float32, as exporters and other runtimes do, so that 10 * 0.7f is 7.
  return measureCount(scale.to(DType::F32) * size);
}

class Resize {
public:
  explicit Resize(Node& node)
      : node(node), g(node.g), mode(node.choice("mode", {"nearest", "linear", "cubic"})) {
    if (node.opset() < 11)
      return;
    transform =
        node.choice("coordinate_transformation_mode",
                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
    rounding =
        node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    policy = node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    cubicA = node.real("cubic_coeff_a", -0.75);
    outside = node.real("extrapolation_value", 0);
    excludesOutside = node.flag("exclude_outside");
    antialias = node.flag("antialias");
  }

  Value import() {
    Expr x = node.input(0), beyond;
    DType type = x.type();
    if (mode != "nearest")
      x = isFloat(type) ? x.widened() : x.to(byteWidth(type) > 2 ? DType::F64 : DType::F32);
    for (const Axis& axis : axesOf(x)) {
      bool whole = !axis.start || (scalarOf(axis.start) == 0.0 && scalarOf(axis.end) == 1.0);
      if (axis.from == axis.to && axis.numerator == axis.denominator && whole &&
          transform != "tf_half_pixel_for_nn")
        continue;
      Expr at = positions(axis);
      x = mode == "nearest" ? take(x, nearest(at), axis)
          : antialias       ? blur(x, at, axis)
                            : interpolate(x, at, axis);
      if (!whole) {
        Expr off = ((at < 0) | (at > axis.from - 1)).along(axis.number, x.rank());
        beyond = beyond ? beyond | off : off;
      }
    }
    return (beyond ? select(beyond, outside, x) : x).to(type);
  }

private:
  Expr number(const Size& size) { return {g, g.size(size, DType::F64)}; }

  std::vector<Axis> axesOf(const Expr& x) {
    Axes numbers = normalizeAxes(node.integers("axes", axesBetween(0, x.rank())), x.rank());
    std::vector<Axis> axes;
    for (int64_t axis : numbers)
      axes.push_back({axis, x.size(axis)});
    if (node.optionalInput(3) && node.input(3).count() != 0)
      readSizes(axes);
    else
      readScales(axes);
    if (transform == "tf_crop_and_resize") {
      Exprs region = elementsOf(node.shaped(1, {int64_t(2 * axes.size())}));
      for (auto [at, axis] : llvm::enumerate(axes)) {
        axis.start = region[at].to(DType::F64);
        axis.end = region[at + axes.size()].to(DType::F64);
      }
    }
    return axes;
  }

  void readSizes(std::vector<Axis>& axes) {
    Shape sizes = node.counts(3);
    checkLength("sizes", sizes.size(), axes.size());
    Expr common;
    for (auto [axis, size] : llvm::zip(axes, sizes)) {
      axis.to = size;
      axis.denominator = number(axis.from);
      axis.numerator = size == axis.from ? axis.denominator : number(size);
      Expr scale = axis.numerator / axis.denominator;
      common = common ? common.map(policy == "not_larger" ? Fn::Min : Fn::Max, scale) : scale;
    }
    if (policy != "stretch")
      for (Axis& axis : axes)
        axis = {axis.number, axis.from, measureCount(common * axis.from + 0.5), common, number(1)};
  }

  void readScales(std::vector<Axis>& axes) {
    Expr one = number(1), scales;
    int64_t count = axes.size();
    if (node.opset() < 9) {
      checkLength("scales", node.reals("scales").size(), count);
      scales = one.like(g.constant(Tensor::fromDoubles(DType::F32, {count}, node.reals("scales"))));
    } else {
      scales = node.shaped(node.opset() < 11 ? 1 : 2, {count});
    }
    for (auto [axis, scale] : llvm::zip(axes, elementsOf(scales))) {
      bool same = scalarOf(scale) == 1.0;
      axis.to = same ? axis.from : scaled(axis.from, scale);
      axis.numerator = same ? one : scale.to(DType::F64);
      axis.denominator = one;
    }
  }

  /// Where in the input each output lies.
  Expr positions(const Axis& axis) {
    Expr at = iota(g, axis.to, DType::F64);
    auto unscaled = [&](const Expr& x) { return x * axis.denominator / axis.numerator; };
    Size last = axis.from - 1, gaps = max(axis.to - 1, 1), several = min(max(axis.to - 1, 0), 1);
    if (transform == "asymmetric")
      return unscaled(at);
    if (transform == "align_corners")
      return at * last / gaps;
    if (axis.start) {
      // A single output lies in the middle.
      Expr steps = at + number(1 - several) * 0.5;
      return steps * (axis.end - axis.start) * last / gaps + axis.start * last;
    }
    Expr centres = unscaled(at + 0.5);
    if (transform == "tf_half_pixel_for_nn")
      return centres;
    if (transform == "pytorch_half_pixel")
      return (centres - 0.5) * several;
    if (transform == "half_pixel")
      return centres - 0.5;
    return centres - 0.5 + (number(axis.from) - unscaled(number(axis.to))) * 0.5;
  }

  static Expr take(const Expr& x, const Expr& positions, const Axis& axis) {
    return x.take(clamp(positions, 0, axis.from - 1).to(DType::I32), axis.number);
  }

  Expr nearest(const Expr& at) const {
    if (rounding == "round_prefer_floor")
      return ceil(at - 0.5);
    if (rounding == "round_prefer_ceil")
      return floor(at + 0.5);
    return rounding == "ceil" ? ceil(at) : floor(at);
  }

  Expr weightOf(const Expr& position, const Expr& distance, const Axis& axis) const {
    Expr weight = mode == "linear" ? linearWeight(distance) : cubicWeight(distance, cubicA);
    return excludesOutside ? select((position >= 0) & (position < axis.from), weight, 0) : weight;
  }

  Expr interpolate(const Expr& x, const Expr& at, const Axis& axis) {
    Expr total = number(0), result;
    Taps taps;
    for (int offset : mode == "linear" ? std::vector{0, 1} : std::vector{-1, 0, 1, 2}) {
      Expr position = floor(at) + offset;
      taps.push_back({position, weightOf(position, abs(at - position), axis)});
      total = total + taps.back().weight;
    }
    for (const auto& [position, weight] : taps) {
      Expr factor = (excludesOutside ? weight / total : weight).to(x.type());
      Expr term = take(x, position, axis) * factor.along(axis.number, x.rank());
      result = result ? result + term : term;
    }
    return result;
  }

  /// Interpolates with a filter that is stretched by as much as the axis shrinks.
  Expr blur(const Expr& x, const Expr& at, const Axis& axis) {
    Expr scale = min(axis.numerator / axis.denominator, 1), centres = at.along(0, 2);
    Size reach = measureCount(ceil((mode == "linear" ? 1 : 2) / scale), axis.from * 4 + 2);
    Expr taps = floor(centres) + (iota(g, reach * 2, DType::F64) - (reach - 1));
    Expr weights = weightOf(taps, abs(centres - taps) * scale, axis);
    weights = (weights / weights.sum({1})).to(x.type());
    weights = weights.reshape(join(weights.shape(), Shape(x.rank() - 1 - axis.number, 1)));
    return (take(x, taps, axis) * weights).sum({axis.number + 1}).squeeze(axis.number + 1);
  }

  Node& node;
  Builder& g;
  std::string mode, transform = "asymmetric", rounding = "floor", policy = "stretch";
  double cubicA = -0.75, outside = 0;
  bool excludesOutside = false, antialias = false;
};

Value importResize(Node& node) { return Resize(node).import(); }

} // namespace

Operators resizeOperators() { return {{"Resize", importResize}, {"Upsample", importResize}}; }

} // namespace wherry::onnx_import
