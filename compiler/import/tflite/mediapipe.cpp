// MediaPipe's custom operators: pools that remember where they looked, and the warps with which a
// landmark model crops its own features.
#include "compiler/import/common/geometry.h"
#include "compiler/import/common/sampling.h"
#include "compiler/import/tflite/operators.h"
#include "compiler/import/tflite/settings.h"

#include <cmath>

namespace wherry::tflite_import {
namespace {

/// Each tap of a window becomes operations of its own.
constexpr int64_t kMaxTaps = 256;

struct PoolOptions {
  explicit PoolOptions(const fb::Operator& op) {
    Dims words = wordsOf(op, 6);
    same = paddingOfWord(words[0]) == fb::Padding::SAME;
    window = {{extent("window", words[4]), extent("window", words[3])},
              {extent("stride", words[2]), extent("stride", words[1])},
              {1, 1},
              {0, 0}};
    bounded("window's area", window.tapCount(), 1, kMaxTaps);
    activation = static_cast<fb::Activation>(bounded("activation", words[5], 0, 3));
  }

  bool same;
  Window window;
  fb::Activation activation;
};

/// The second result is the number of the first tap that has the maximum, as a float, plus 0.1.
Results importMaxPoolWithArgmax(Node& node) {
  Builder& g = node.g;
  PoolOptions options(node.op);
  node.ranked(0, 4);
  Expr x = channelsFirst(node.typed(0, DType::F32));
  Geometry geometry(options.window, x.shape(2), options.same);
  geometry.slide(g, /*roundsUp=*/false);
  const Window& window = geometry.window;
  Expr best = x.like(g.pool(Fn::Max, x, window, geometry.outputs)),
       which = best.filled(best.shape(), 0.1);
  Value padded =
      g.pad(x, x.like(-INFINITY), join({0, 0}, window.before), join({0, 0}, geometry.after));
  for (int64_t tap = window.tapCount() - 1; tap >= 0; --tap) {
    Value seen = g.slice(padded, {0, 0, tap / window.taps[1], tap % window.taps[1]},
                         join({1, 1}, window.strides), best.shape());
    which = select(equal(best, seen), tap + 0.1, which);
  }
  return Values{channelsLast(clamped(best, options.activation)), channelsLast(which)};
}

Value importMaxUnpooling(Node& node) {
  Window window = PoolOptions(node.op).window;
  if (window.taps != window.strides)
    throw Error(format("its window is {} and its strides are {}, but they must be equal",
                       toString(window.taps), toString(window.strides)));
  Shape s = node.ranked(0, 4).shape(), apart{s[0], s[1], 1, s[2], 1, s[3]};
  Size rows = window.taps[0], columns = window.taps[1];
  Expr taps = iota(node.g, rows * columns, DType::F32).reshape({rows, 1, columns, 1});
  Expr chosen = equal(floor(node.shaped(1, s)).reshape(apart), taps);
  return select(chosen, node.input(0).reshape(apart), 0)
      .reshape({s[0], s[1] * rows, s[2] * columns, s[3]});
}

/// MediaPipe itself has kernels for version 2 of these only.
void checkVersion(const Node& node) {
  if (int version = node.walk.file.versionOf(node.op); version != 2)
    throw Error(format("it has version {}, and Wherry reads 2", version),
                "download MediaPipe's current file for this model");
}

/// Row 0 (x) or 1 (y) of the matrices that are input 1, applied to points of shape [N, ...].
Expr mapped(const Node& node, int64_t row, const Expr& x, const Expr& y) {
  Expr matrices = node.input(1).reshape({node.input(0).size(0), 4, 4}).at(1, row);
  auto entry = [&](int64_t column) { return matrices.at(1, column).along(0, x.rank()); };
  return entry(0) * x + entry(1) * y + entry(3);
}

/// Input 0 at points of shape [N, H, W], where pixels outside it are 0.
Expr sampled(const Node& node, const Expr& x, const Expr& y) {
  Expr image = node.input(0);
  std::vector<Taps> axes{linearTaps(y), linearTaps(x)};
  for (auto [taps, size] : llvm::zip(axes, image.shape(1, 3)))
    for (auto& [position, weight] : taps)
      weight = select((position >= 0) & (position < size), weight, 0);
  return sample(pixelsOf(channelsFirst(image)), image.shape(1, 3), axes);
}

Value importTransformTensor(Node& node) {
  checkVersion(node);
  Settings settings(node.op);
  Expr image = node.ranked(0, 4);
  // The matrix maps the centres of pixels.
  Expr rows = iota(node.g, settings.count("output_height"), DType::F32).along(1, 3) + 0.5;
  Expr columns = iota(node.g, settings.count("output_width"), DType::F32).along(2, 3) + 0.5;
  Expr x = mapped(node, 0, columns, rows) - 0.5, y = mapped(node, 1, columns, rows) - 0.5;
  Expr inside = (x >= 0) & (x <= image.size(2) - 1) & (y >= 0) & (y <= image.size(1) - 1);
  return select(inside.unsqueeze(-1), sampled(node, x, y), 0);
}

Value importResampler(Node& node) {
  Expr points = node.ranked(1, 4);
  node.shaped(1, {node.ranked(0, 4).size(0), points.size(1), points.size(2), 2});
  return sampled(node, points.at(-1, 0), points.at(-1, 1));
}

Value importTransformLandmarks(Node& node) {
  checkVersion(node);
  Expr points = node.ranked(0, 3);
  int64_t width =
      bounded("number of coordinates", knownSizes("its width", {points.size(2)})[0], 2, 3);
  Expr x = points.at(2, 0), y = points.at(2, 1);
  Exprs coordinates{mapped(node, 0, x, y), mapped(node, 1, x, y)};
  if (width == 3)
    coordinates.push_back(points.at(2, 2));
  return stack(coordinates, 2);
}

/// The map from a crop to the box around some landmarks, which is turned as the line between two.
Value importLandmarksToMatrix(Node& node) {
  checkVersion(node);
  Settings settings(node.op);
  Expr given = node.ranked(0, 3);
  Size count = divide(node.g, product(given.shape(1)), 3, "coordinates");
  int64_t last = knownSizes("the number of landmarks", {count})[0] - 1;
  Expr points = given.reshape({given.size(0), count, 3}).slice(2, 0, 2);
  Expr line = points.slice(1, settings.integer("right_rotation_idx", 0, last), 1) -
              points.slice(1, settings.integer("left_rotation_idx", 0, last), 1);
  Expr turn = angle(line.at(2, 1), line.at(2, 0)) - settings.number("target_rotation_radians", 0);
  Expr cosine = turn.map(Fn::Cos), sine = turn.map(Fn::Sin);

  points =
      points.take(constantVector(node.g, settings.integers("subset_idxs", 0, last), DType::I32), 1);
  Expr x = points.at(2, 0), y = points.at(2, 1);
  // Along one side of the box: the size of a pixel, and where the crop starts.
  auto side = [&](const Expr& along, const char* scale, const char* size) {
    Expr low = along.reduce(Fn::Min, {1}), high = along.reduce(Fn::Max, {1});
    Expr length = (high - low) * settings.number(scale);
    return std::pair(length / settings.count(size), (high + low - length) / 2);
  };
  auto [across, left] = side(x * cosine + y * sine, "scale_x", "output_width");
  auto [down, top] = side(y * cosine - x * sine, "scale_y", "output_height");
  Expr o = left.filled(left.shape(), 0), l = left.filled(left.shape(), 1);
  Exprs rows[] = {{cosine * across, -sine * down, o, cosine * left - sine * top},
                  {sine * across, cosine * down, o, sine * left + cosine * top},
                  {o, o, l, o},
                  {o, o, o, l}};
  return stack({concat(rows[0], 1), concat(rows[1], 1), concat(rows[2], 1), concat(rows[3], 1)}, 1);
}

} // namespace

Operators mediaPipeOperators() {
  return custom({
      {"Landmarks2TransformMatrix", importLandmarksToMatrix},
      {"MaxPoolingWithArgmax2D", importMaxPoolWithArgmax},
      {"MaxUnpooling2D", importMaxUnpooling},
      {"Resampler", importResampler},
      {"TransformLandmarks", importTransformLandmarks},
      {"TransformTensorBilinear", importTransformTensor},
  });
}

} // namespace wherry::tflite_import
