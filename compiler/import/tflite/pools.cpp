// Pools, and the normalisations over channels.
#include "compiler/import/common/geometry.h"
#include "compiler/import/tflite/integer.h"
#include "compiler/import/tflite/operators.h"

namespace wherry::tflite_import {
namespace {

class Pool {
public:
  explicit Pool(const Node& node)
      : node_(node), options_(node.options<fb::Pool2DOptions>()),
        x_(channelsFirst(node.ranked(0, 4))),
        geometry_({{extent("window", options_.filter_height()),
                    extent("window", options_.filter_width())},
                   {extent("stride", options_.stride_h()), extent("stride", options_.stride_w())},
                   {1, 1},
                   {0, 0}},
                  x_.shape(2), options_.padding() == fb::Padding::SAME) {
    geometry_.slide(node.g, /*roundsUp=*/false);
  }

  Value maximum() const { return finish(fold(Fn::Max, x_)); }

  /// The zero point takes part in an integer mean, and so in how it rounds.
  Value average() const {
    if (isFloat(x_.type()))
      return finish(mean(x_.widened()));
    bool fits = geometry_.window.tapCount() <= INT32_MAX >> (8 * byteWidth(x_.type()));
    Expr sums = fold(Fn::Add, x_.to(fits ? DType::I32 : DType::I64));
    return finish(divideRounding(sums, tapsOf(sums)).to(x_.type()));
  }

  Value norm() const { return finish(sqrt(mean(x_.widened() * x_.widened()))); }

private:
  Expr fold(Fn fn, const Expr& x) const {
    return x.like(x.g().pool(fn, x, geometry_.window, geometry_.outputs));
  }

  /// How many taps of each window lie inside the input.
  Expr tapsOf(const Expr& sums) const {
    if (geometry_.window.staysInside(x_.shape(), sums.shape()))
      return sums.like(geometry_.window.tapCount());
    return fold(Fn::Add, sums.filled(join({1, 1}, geometry_.inputs), 1));
  }

  Expr mean(const Expr& x) const {
    Expr sums = fold(Fn::Add, x);
    return sums / tapsOf(sums);
  }

  Value finish(const Expr& y) const {
    fb::Activation activation = options_.fused_activation_function();
    if (activation == fb::Activation::NONE || !node_.isQuantized())
      return channelsLast(clamped(y, activation).to(x_.type()));
    Range range = stepsWithin(node_.result(), boundsOf(activation));
    return channelsLast(clamp(y, range.low, range.high));
  }

  const Node& node_;
  const fb::Pool2DOptions& options_;
  Expr x_;
  Geometry geometry_;
};

Value importLocalResponse(Node& node) {
  const auto& options = node.options<fb::LocalResponseNormalizationOptions>();
  Expr x = node.ranked(0, 4).widened();
  int64_t taps = extent("window", int64_t{options.radius()} * 2 + 1);
  Shape lines{product(x.shape(0, 3)), 1, x.size(3)};
  Value sums =
      node.g.pool(Fn::Add, (x * x).reshape(lines), {{taps}, {1}, {1}, {taps / 2}}, {x.size(3)});
  Expr level = x.like(sums).reshape(x.shape()) * options.alpha() + options.bias();
  return node.stored(x / pow(level, options.beta()));
}

Value importL2Normalization(Node& node) {
  fb::Activation activation = node.options<fb::L2NormOptions>().fused_activation_function();
  int64_t last = normalizeAxis(-1, node.input(0).rank());
  if (!node.isQuantized()) {
    Expr x = node.real(0);
    return node.stored(clamped(x / max(sqrt((x * x).sum({last})), 1e-6), activation));
  }
  // The root keeps 8 bits after the point, and the quotient 16.
  Expr x = node.centred(0, DType::I64), norm = max(squareRoot((x * x).sum({last}) << 16, 31), 1);
  Expr quotient = divideRounding(x << 24, norm).to(DType::I32);
  return narrowed(rescale(quotient, {0x1p-16 / node.result().scale()}), node.result(), activation);
}

} // namespace

Operators poolOperators() {
  return {
      {"AVERAGE_POOL_2D", [](Node& node) { return Pool(node).average(); }},
      {"L2_NORMALIZATION", importL2Normalization},
      {"L2_POOL_2D", [](Node& node) { return Pool(node).norm(); }},
      {"LOCAL_RESPONSE_NORMALIZATION", importLocalResponse},
      {"MAX_POOL_2D", [](Node& node) { return Pool(node).maximum(); }},
  };
}

} // namespace wherry::tflite_import
