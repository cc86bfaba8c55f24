// The operators of object detectors. Each loops over its boxes, so that the work follows their
// number and size while the memory stays bounded.
#include "compiler/import/common/sampling.h"
#include "compiler/import/common/suppression.h"
#include "compiler/import/onnx/operators.h"

#include <cmath>

namespace wherry::onnx_import {
namespace {

/// A region's bin has at most this many samples along an axis.
constexpr int64_t kMaxSamples = 4096;
/// A list of so many boxes costs less than a look at all the scores.
constexpr int64_t kShortList = 256;

Value importNonMaxSuppression(Node& node) {
  Builder& g = node.g;
  Expr scores = node.ranked(1, 3).widened();
  Size batch = scores.size(0), classes = scores.size(1), count = scores.size(2);
  Expr boxes = node.shaped(0, {batch, count, 4});
  bool centred = node.flag("center_point_box");
  auto scalar = [&](size_t at) {
    Expr x = node.optionalInput(at);
    return x && x.count() != 0 ? x.reshape({}) : Expr();
  };
  Size most = scalar(2) ? measureCount(scalar(2), count) : 0;
  Expr overlap = scalar(3) ? scalar(3).to(scores.type()) : scores.like(0), least = scalar(4);
  if (batch * classes * most == 0)
    return g.constant(Tensor(DType::I64, {0, 3}));
  auto eligible = [&](const Expr& x) {
    return least ? x > least.to(x.type()) : Expr(g, g.scalar(DType::Bool, 1)).broadcast(x.shape());
  };
  // Each class gets a list of this length, and many models set no limit.
  if (least && most.range().high > kShortList)
    most = measureCount(eligible(scores).to(DType::I32).sum({2}).total(Fn::Max), most);

  Values rows = g.loop(batch * classes, {}, [&](const Size& round, const Values&) {
    Size image = floorDiv(round, classes);
    Expr own = scores.at(0, image).at(0, round - image * classes);
    auto boxesAt = [&](const Expr& numbers) {
      Expr given = boxes.at(0, image).take(numbers, 0).to(scores.type()).moveAxis(1, 0);
      auto edge = [&](int64_t axis, bool high) {
        Expr a = given.at(0, axis), b = given.at(0, axis + 2);
        return centred ? a + b * (high ? 0.5 : -0.5) : a.map(high ? Fn::Max : Fn::Min, b);
      };
      return stack({edge(0, false), edge(1, false), edge(0, true), edge(1, true)}, 0);
    };
    Expr kept = survivors(boxesAt, own, eligible(own), overlap, most);
    return Round{{}, {kept.pad(0, 0, most - kept.count(), -1)}};
  });
  Expr chosen = Expr(g, rows[0]).flat(), used = positionsOf(chosen >= 0);
  Exprs columns = coordinatesOf(used, {batch, classes, most});
  columns[2] = chosen.take(used, 0);
  return stack(columns, 1);
}

/// One axis of a region.
struct Bins {
  Size samples; ///< How many each bin has.
  /// The taps of one sample of each bin, by its number.
  std::function<Taps(const Expr& number)> taps;
};

Size samplesOf(const Expr& count) {
  count.g().require(~(count > kMaxSamples),
                    format("a region has more than {} samples across a bin", kMaxSamples));
  return measureCount(count, kMaxSamples);
}

/// Folds the samples of each bin of one region into [rows, columns, C]. No samples give 0.
Expr foldBins(const Expr& x, const Expr& pixels, const Expr& image, const Shape& outputs,
              const Bins& down, const Bins& across, Fn fn) {
  Builder& g = x.g();
  g.require((image >= 0) & (image < x.size(0)), "a region's batch index is out of range");
  Expr own = pixels.slice(0, measureCount(image, x.size(0) - 1), 1);
  Expr zeros = pixels.filled({1, outputs[0], outputs[1], x.size(1)}, 0);
  auto body = [&](const Size& round, const Values& carried) {
    Expr number(g, g.size(round, DType::I32));
    std::vector<Taps> axes{down.taps(number / across.samples),
                           across.taps(number % across.samples)};
    for (auto [axis, taps] : llvm::enumerate(axes))
      for (Tap& tap : taps)
        tap = {tap.position.along(axis + 1, 3), tap.weight.along(axis + 1, 3)};
    Expr value = sample(own, x.shape(2), axes, fn);
    return Round{{select(equal(number, 0), value, value.map(fn, carried[0]))}};
  };
  return Expr(g, g.loop(down.samples * across.samples, {zeros}, body)[0]).squeeze(0);
}

/// Stacks what `pool` makes of the pixels and each region, channels first.
Value forEachRegion(const Expr& x, const Size& count,
                    llvm::function_ref<Expr(const Expr&, const Size&)> pool) {
  constexpr int64_t kLeastChannels = 8, kPixelsPerRegion = 1024;
  Builder& g = x.g();
  Expr pixels = pixelsOf(x.widened());
  // A model's input lies in planes. To carry it is to copy it once, with its channels innermost.
  bool carries = isa<mlir::BlockArgument>(Value(x)) && x.size(1).estimate() >= kLeastChannels &&
                 count.estimate() * kPixelsPerRegion >= product(pixels.shape(0, 2)).estimate();
  auto body = [&](const Size& region, const Values& carried) {
    return Round{carried, {pool(carries ? Expr(g, carried[0]) : pixels, region).to(x.type())}};
  };
  return Expr(g, g.loop(count, Values(carries, pixels), body).back()).moveAxis(-1, 1);
}

Value importRoiAlign(Node& node) {
  Expr x = node.ranked(0, 4);
  Size count = node.ranked(1, 2).size(0);
  Expr images = node.shaped(2, {count}).to(DType::I64);
  Shape outputs{node.positive("output_height", 1), node.positive("output_width", 1)};
  int64_t ratio = node.integerIn("sampling_ratio", -kMaxSymbolValue, kMaxSamples, 0);
  bool averages = node.choice("mode", {"avg", "max"}) == "avg";
  bool centred =
      node.opset() >= 16 && node.choice("coordinate_transformation_mode",
                                        {"half_pixel", "output_half_pixel"}) == "half_pixel";
  Expr corners =
      node.shaped(1, {count, 4}).widened() * node.real("spatial_scale", 1) - 0.5 * centred;

  return forEachRegion(x, count, [&](const Expr& pixels, const Size& region) {
    auto binsOf = [&](int64_t axis) {
      Expr box = corners.at(0, region), start = box.at(0, 1 - axis);
      Expr extent = box.at(0, 3 - axis) - start;
      Expr step = (centred ? extent : max(extent, 1)) / outputs[axis];
      Size samples = ratio > 0 ? ratio : samplesOf(ceil(step)), size = x.size(axis + 2);
      Expr edges = iota(node.g, outputs[axis], step.type()) * step + start;
      return Bins{samples, [=](const Expr& number) {
                    Expr at = edges + (number.to(step.type()) + 0.5) * step / samples;
                    Taps taps = linearTaps(clamp(at, 0, size - 1));
                    for (Tap& tap : taps)
                      tap.weight = select((at < -1) | (at > size), 0, tap.weight);
                    return taps;
                  }};
    };
    Bins down = binsOf(0), across = binsOf(1);
    Expr folded = foldBins(x, pixels, images.at(0, region), outputs, down, across,
                           averages ? Fn::Add : Fn::Max);
    return averages ? folded / max(down.samples * across.samples, 1) : folded;
  });
}

Value importMaxRoiPool(Node& node) {
  Expr x = node.ranked(0, 4);
  Expr regions = node.shaped(1, {node.ranked(1, 2).size(0), 5}).widened();
  Dims outputs = node.extents("pooled_shape", 2, 1);
  // Corners round away from zero.
  Expr scaled = regions * node.real("spatial_scale", 1), rounded = floor(abs(scaled) + 0.5);
  Expr corners = select(scaled < 0, -rounded, rounded);

  return forEachRegion(x, regions.size(0), [&](const Expr& pixels, const Size& region) {
    auto binsOf = [&](int64_t axis) {
      Expr box = corners.at(0, region), start = box.at(0, 2 - axis);
      Expr step = max(box.at(0, 4 - axis) - start + 1, 1) / outputs[axis];
      Expr at = iota(node.g, outputs[axis], step.type());
      Expr first = clamp(floor(at * step) + start, 0, x.size(axis + 2));
      Expr end = clamp(ceil((at + 1) * step) + start, 0, x.size(axis + 2));
      // A bin that is narrower than the widest reads its last pixel again.
      return Bins{
          measureCount((end - first).total(Fn::Max), x.size(axis + 2)), [=](const Expr& number) {
            return Taps{{min(first + number.to(at.type()), end - 1), (first < end).to(at.type())}};
          }};
    };
    Bins down = binsOf(0), across = binsOf(1);
    return foldBins(x, pixels, regions.at(0, region).at(0, 0), {outputs[0], outputs[1]}, down,
                    across, Fn::Max);
  });
}

} // namespace

Operators detectionOperators() {
  return {
      {"MaxRoiPool", importMaxRoiPool},
      {"NonMaxSuppression", importNonMaxSuppression},
      {"RoiAlign", importRoiAlign},
  };
}

} // namespace wherry::onnx_import
