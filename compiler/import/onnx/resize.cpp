// Resize, one axis at a time: each output is a few gathered inputs, weighted. With static sizes the
// positions and weights fold to constants.
#include "compiler/import/onnx/operators.h"

#include <cmath>

namespace wherry::onnx_import {
namespace {

struct Axis {
  int64_t number;
  Size from, to;
  /// Outputs for each input, as a fraction. Kept apart so that a position that is a whole number
  /// comes out as exactly that.
  Value numerator, denominator;
};

/// floor(size * scale), as an expression where the size is symbolic.
Size scaled(const Size& size, double scale) {
  if (!(scale > 0 && scale < 1e6))
    throw Error(format("a scale of {} is out of range", scale));
  // In float32, as exporters and other runtimes do, so that 10 * 0.7f is 7.
  if (size.isConstant())
    return int64_t(float(size.constant()) * float(scale));
  for (int64_t denominator = 1; denominator <= 1024; ++denominator)
    if (double numerator = std::round(scale * denominator);
        float(numerator / denominator) == float(scale))
      return floorDiv(size * int64_t(numerator), denominator);
  return knownSizes("the size that is resized", {size})[0];
}

class Resize {
public:
  explicit Resize(Node& node)
      : node(node), g(node.g), mode(node.choice("mode", {"nearest", "linear", "cubic"})) {
    if (node.opset() < 11)
      return;
    transform = node.choice("coordinate_transformation_mode",
                            {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                             "align_corners", "asymmetric", "tf_half_pixel_for_nn"});
    rounding =
        node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    cubicA = node.real("cubic_coeff_a", -0.75);
    excludesOutside = node.flag("exclude_outside");
    node.choice("keep_aspect_ratio_policy", {"stretch"});
    // It concerns cropping only.
    node.ignore("extrapolation_value");
    if (node.flag("antialias"))
      throw Error("antialias=1 is not supported");
  }

  Value import() {
    Value x = node.input(0);
    for (const Axis& axis : axesOf(x)) {
      if (axis.from == axis.to && axis.numerator == axis.denominator &&
          transform != "tf_half_pixel_for_nn")
        continue;
      x = mode == "nearest" ? nearest(x, axis) : interpolate(x, axis);
    }
    return x;
  }

private:
  Value number(double value) { return g.scalar(DType::F64, value); }
  Value number(const Size& size) { return g.size(size, DType::F64); }

  std::vector<Axis> axesOf(Value x) {
    Axes axes = normalizeAxes(node.integers("axes", axesBetween(0, rankOf(x))), rankOf(x));
    std::vector<Axis> result;
    if (node.optionalInput(3) && countOf(node.input(3)) != 0) {
      Shape sizes = node.sizes(3);
      checkLength("sizes", sizes.size(), axes.size());
      for (auto [axis, size] : llvm::zip(axes, sizes)) {
        g.requireAtLeast(size, 0, "a size is negative");
        Value from = number(sizeOf(x, axis));
        result.push_back(
            {axis, sizeOf(x, axis), size, size == sizeOf(x, axis) ? from : number(size), from});
      }
      return result;
    }
    std::vector<double> scales =
        node.opset() < 9 ? node.reals("scales") : node.known(node.opset() < 11 ? 1 : 2).toDoubles();
    checkLength("scales", scales.size(), axes.size());
    Value one = number(1.0);
    for (auto [axis, scale] : llvm::zip(axes, scales))
      result.push_back({axis, sizeOf(x, axis), scaled(sizeOf(x, axis), scale),
                        scale == 1 ? one : number(scale), one});
    return result;
  }

  /// Where in the input each output lies.
  Value positions(const Axis& axis) {
    Value at = g.convert(g.iota(axis.to), DType::F64);
    auto unscaled = [&](Value position) {
      return g.div(g.mul(position, axis.denominator), axis.numerator);
    };
    if (transform == "asymmetric")
      return unscaled(at);
    if (transform == "align_corners") {
      Value stretched = g.mul(at, number(axis.from - 1));
      return g.div(stretched, number(max(axis.to - 1, 1)));
    }
    Value centres = unscaled(g.map(Fn::Add, at, 0.5));
    if (transform == "tf_half_pixel_for_nn")
      return centres;
    Value halfPixel = g.map(Fn::Sub, centres, 0.5);
    if (transform == "pytorch_half_pixel")
      return g.mul(halfPixel, number(min(max(axis.to - 1, 0), 1)));
    if (transform == "half_pixel")
      return halfPixel;
    Value covered = unscaled(number(axis.to));
    return g.add(halfPixel, g.map(Fn::Mul, g.sub(number(axis.from), covered), 0.5));
  }

  Value clamped(Value position, const Axis& axis) {
    Value low = g.map(Fn::Max, position, 0);
    return g.map(Fn::Min, {low, number(axis.from - 1)});
  }

  Value take(Value x, Value position, const Axis& axis) {
    return g.take(x, g.convert(clamped(position, axis), DType::I32), axis.number);
  }

  Value nearest(Value x, const Axis& axis) {
    Value at = positions(axis);
    if (rounding == "round_prefer_floor")
      return take(x, g.map(Fn::Ceil, g.map(Fn::Sub, at, 0.5)), axis);
    if (rounding == "round_prefer_ceil")
      return take(x, g.map(Fn::Floor, g.map(Fn::Add, at, 0.5)), axis);
    return take(x, g.map(rounding == "ceil" ? Fn::Ceil : Fn::Floor, at), axis);
  }

  /// The weight of an input at `distance`, which for cubic is below 1 if `near` and else below 2.
  Value weightAt(Value distance, bool near) {
    double a = cubicA;
    std::vector<double> coefficients = mode == "linear" ? std::vector{-1.0, 1.0}
                                       : near           ? std::vector{a + 2, -a - 3, 0.0, 1.0}
                                                        : std::vector{a, -5 * a, 8 * a, -4 * a};
    Value weight = number(coefficients[0]);
    for (double coefficient : llvm::drop_begin(coefficients))
      weight = g.map(Fn::Add, g.mul(weight, distance), coefficient);
    return weight;
  }

  Value interpolate(Value x, const Axis& axis) {
    DType type = dtypeOf(x);
    if (!isFloat(type))
      return g.convert(interpolate(g.convert(x, DType::F32), axis), type);
    Value at = positions(axis), below = g.map(Fn::Floor, at), total = number(0.0), result;
    std::vector<std::pair<Value, Value>> taps;
    for (int offset : mode == "linear" ? std::vector{0, 1} : std::vector{-1, 0, 1, 2}) {
      Value position = g.map(Fn::Add, below, offset);
      Value weight = weightAt(g.map(Fn::Abs, g.sub(at, position)), offset == 0 || offset == 1);
      if (excludesOutside)
        weight = g.mul(
            weight, g.convert(g.map(Fn::Equal, {position, clamped(position, axis)}), DType::F64));
      total = g.add(total, weight);
      taps.emplace_back(position, weight);
    }
    for (auto [position, weight] : taps) {
      Value factor = g.convert(excludesOutside ? g.div(weight, total) : weight, type);
      factor = alongAxis(g, factor, axis.number, rankOf(x));
      Value term = g.mul(take(x, position, axis), factor);
      result = result ? g.add(result, term) : term;
    }
    return result;
  }

  Node& node;
  Builder& g;
  std::string mode, transform = "asymmetric", rounding = "floor";
  double cubicA = -0.75;
  bool excludesOutside = false;
};

Value importResize(Node& node) { return Resize(node).import(); }

} // namespace

Operators resizeOperators() { return {{"Resize", importResize}, {"Upsample", importResize}}; }

} // namespace wherry::onnx_import
