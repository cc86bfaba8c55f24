// Resize, one axis at a time: each output is a few gathered inputs, weighted. With static sizes the
// positions and weights fold to constants.
//
// Sizes and positions are worked out in float32, step by step as in ONNX Runtime, since models are
// made and tested with that: 1 / 0.2f is 5 there, and just under 5 in double.
#include "compiler/import/common/sampling.h"
#include "compiler/import/onnx/operators.h"

#include <cmath>

namespace wherry::onnx_import {
namespace {

constexpr double kMaxScale = 1e6;
/// A position this near to the middle of two pixels is a tie.
constexpr double kNearTie = 1e-6;

struct Axis {
  int64_t number;
  Size from, to;
  Expr scale; ///< Outputs for each input.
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

/// floor(size * scale) as an expression of the size, if a fraction gives just what floats give.
std::optional<Size> byFraction(Builder& g, const Size& size, float scale) {
  int64_t denominator = 1;
  auto numerator = [&] { return std::llround(double(scale) * denominator); };
  while (float(double(numerator()) / denominator) != scale)
    if (++denominator > 1024)
      return std::nullopt;
  if (double(scale) * denominator != numerator()) {
    int64_t most = size.range().high <= 1 << 24 ? size.range().high : kMaxExtent;
    for (int64_t n = std::max<int64_t>(size.range().low, 0); n <= most; ++n)
      if (int64_t(float(n) * scale) != n * numerator() / denominator)
        return std::nullopt;
    g.requireAtLeast(most, size, format("a size over {} must be bounded with --dim", most));
  }
  return floorDiv(size * numerator(), denominator);
}

Size scaled(const Size& size, const Expr& scale) {
  scale.g().require((scale > 0) & (scale < kMaxScale), "a scale is out of range");
  std::optional<double> known = size.isConstant() ? std::nullopt : scalarOf(scale);
  std::optional<Size> symbolic = known ? byFraction(scale.g(), size, float(*known)) : std::nullopt;
  return symbolic ? *symbolic : measureCount(scale * size);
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
    ofIntegers = !isFloat(type);
    std::vector<Axis> axes = axesOf(x);
    Expr copies = keepsShape(axes);
    // Copies commute, and those along the last axis cost the most: they go where there are fewest.
    if (mode == "nearest" && !axes.empty() &&
        axes.back().to.estimate() > axes.back().from.estimate())
      std::ranges::reverse(axes);
    for (const Axis& axis : axes) {
      bool whole = !axis.start || (scalarOf(axis.start) == 0.0 && scalarOf(axis.end) == 1.0);
      if (axis.from == axis.to && scalarOf(axis.scale) == 1.0 && whole)
        continue;
      Expr at = positions(axis).to(DType::F64);
      at = copies && whole ? select(copies, iota(g, axis.to, DType::F64), at) : at;
      x = mode == "nearest" ? take(x, nearest(at, axis), axis)
          : antialias       ? blur(x, at, axis)
                            : interpolate(x, at, axis);
      if (!whole) {
        Expr off = ((at < 0) | (at > axis.from - 1)).along(axis.number, x.rank());
        beyond = beyond ? beyond | off : off;
      }
    }
    // Only plain linear interpolation truncates.
    if (ofIntegers && mode != "nearest" && (antialias || mode == "cubic"))
      x = roundEven(x);
    return (beyond ? select(beyond, outside, x) : x).to(type);
  }

private:
  Expr number(const Size& size) { return {g, g.size(size, DType::F32)}; }

  /// Scales that are too near 1 to change any size make a copy. Null if these surely are not.
  Expr keepsShape(const std::vector<Axis>& axes) {
    Size change;
    for (const Axis& axis : axes) {
      if (double scale = scalarOf(axis.scale).value_or(1); scale < 1 || scale >= 2)
        return {};
      change += max(axis.to - axis.from, axis.from - axis.to);
    }
    return change.isAtLeast(1) ? Expr() : equal(number(change), 0);
  }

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
        axis.start = region[at].to(DType::F32);
        axis.end = region[at + axes.size()].to(DType::F32);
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
      axis.scale = size == axis.from ? number(1) : number(size) / axis.from;
      common =
          common ? common.map(policy == "not_larger" ? Fn::Min : Fn::Max, axis.scale) : axis.scale;
    }
    if (policy != "stretch")
      for (Axis& axis : axes)
        axis = {axis.number, axis.from, measureCount(common * axis.from + 0.5), common};
  }

  void readScales(std::vector<Axis>& axes) {
    Expr scales;
    int64_t count = axes.size();
    if (node.opset() < 9) {
      checkLength("scales", node.reals("scales").size(), count);
      scales = {g, g.constant(Tensor::fromDoubles(DType::F32, {count}, node.reals("scales")))};
    } else {
      scales = node.shaped(node.opset() < 11 ? 1 : 2, {count});
    }
    for (auto [axis, scale] : llvm::zip(axes, elementsOf(scales))) {
      axis.scale = scale.to(DType::F32);
      axis.to = scalarOf(scale) == 1.0 ? axis.from : scaled(axis.from, axis.scale);
    }
  }

  /// Where in the input each output lies.
  Expr positions(const Axis& axis) {
    Expr at = iota(g, axis.to, DType::F32);
    auto unscaled = [&](const Expr& x) { return x / axis.scale; };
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
    Expr share = number(axis.to) / (axis.scale * axis.from);
    Expr offset = number(axis.from) * 0.5 * (1 - share);
    centres = (at.to(DType::F64) + 0.5) / axis.scale.to(DType::F64);
    return (offset.to(DType::F64) + centres - 0.5).to(DType::F32);
  }

  static Expr take(const Expr& x, const Expr& positions, const Axis& axis) {
    return x.take(clamp(positions, 0, axis.from - 1).to(DType::I32), axis.number);
  }

  Expr nearest(const Expr& at, const Axis& axis) const {
    if (node.opset() < 11)
      return select(axis.scale < 1, ceil(at), floor(at));
    if (rounding == "round_prefer_floor")
      return ceil(at - (0.5 + kNearTie));
    if (rounding == "round_prefer_ceil")
      return floor(at + (0.5 + kNearTie));
    return rounding == "ceil" ? ceil(at) : floor(at);
  }

  Expr weightOf(const Expr& position, const Expr& distance, const Axis& axis) const {
    Expr weight = mode == "linear" ? linearWeight(distance) : cubicWeight(distance, cubicA);
    return excludesOutside ? select((position >= 0) & (position < axis.from), weight, 0) : weight;
  }

  Expr interpolate(const Expr& x, const Expr& at, const Axis& axis) {
    Expr total = at.like(0);
    Taps taps;
    for (int offset : mode == "linear" ? std::vector{0, 1} : std::vector{-1, 0, 1, 2}) {
      Expr position = floor(at) + offset;
      taps.push_back({position, weightOf(position, abs(at - position), axis)});
      total = total + taps.back().weight;
    }
    // Weights add up to 1 only roughly, and a flat area of integers must not come out one lower.
    Expr base = ofIntegers ? take(x, taps[0].position, axis) : Expr(), result = base;
    for (const auto& [position, weight] : llvm::drop_begin(taps, ofIntegers)) {
      Expr factor = (excludesOutside ? weight / total : weight).to(x.type());
      Expr pixels = take(x, position, axis);
      Expr term = (base ? pixels - base : pixels) * factor.along(axis.number, x.rank());
      result = result ? result + term : term;
    }
    return result;
  }

  /// Interpolates with a filter that is stretched by as much as the axis shrinks.
  Expr blur(const Expr& x, const Expr& at, const Axis& axis) {
    Expr scale = min(axis.scale.to(DType::F64), 1), centres = at.along(0, 2);
    Size reach = measureCount(ceil((mode == "linear" ? 1 : 2) / scale), axis.from * 4 + 2);
    Expr taps = floor(centres) + (iota(g, reach * 2, DType::F64) - (reach - 1));
    Expr weights = weightOf(taps, abs(centres - taps) * scale, axis);
    weights = (weights / weights.sum({1})).to(x.type());
    weights = weights.reshape(join(weights.shape(), Shape(x.rank() - 1 - axis.number, 1)));
    return (take(x, taps, axis) * weights).sum({axis.number + 1}).squeeze(axis.number + 1);
  }

  Node& node;
  Builder& g;
  std::string mode, transform = "asymmetric", rounding, policy = "stretch";
  double cubicA = -0.75, outside = 0;
  bool excludesOutside = false, antialias = false, ofIntegers = false;
};

Value importResize(Node& node) { return Resize(node).import(); }

} // namespace

Operators resizeOperators() { return {{"Resize", importResize}, {"Upsample", importResize}}; }

} // namespace wherry::onnx_import
