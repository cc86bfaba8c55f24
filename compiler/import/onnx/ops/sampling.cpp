// GridSample, AffineGrid and DeformConv.
#include "compiler/import/common/sampling.h"
#include "compiler/import/onnx/operators.h"

namespace wherry::onnx_import {
namespace {

Taps cubicTaps(const Expr& position) {
  Taps taps;
  for (int offset : {-1, 0, 1, 2}) {
    Expr pixel = floor(position) + offset;
    taps.push_back({pixel, cubicWeight(abs(position - pixel), -0.75)});
  }
  return taps;
}

Taps zeroOutside(Taps taps, const Size& size) {
  for (auto& [position, weight] : taps)
    weight = select((position >= 0) & (position < size), weight, 0);
  return taps;
}

/// The mirrors stand on the outermost pixels' centres if `aligned`, and else on their edges.
Taps reflectOutside(Taps taps, const Size& size, bool aligned) {
  Size period = max(size * 2 - 2 * aligned, 1);
  for (auto& [position, weight] : taps) {
    Expr phase = position - floor(position / period) * period;
    position = min(phase, phase.like(period - !aligned) - phase);
  }
  return taps;
}

Value importGridSample(Node& node) {
  Expr x = node.input(0, 3);
  int64_t spatial = x.rank() - 2;
  Shape outputs = node.ranked(1, x.rank()).shape(1, -1);
  Expr grid = node.shaped(1, join(join({x.size(0)}, outputs), {spatial})).widened();
  std::string mode = node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  std::string padding = node.choice("padding_mode", {"zeros", "border", "reflection"});
  bool aligned = node.flag("align_corners");

  std::vector<Taps> axes;
  for (auto [axis, size] : llvm::enumerate(x.shape(2))) {
    // The grid lists the innermost axis first.
    Expr at = grid.at(-1, spatial - 1 - int64_t(axis)) + 1;
    at = aligned ? at * 0.5 * (size - 1) : (at * size - 1) * 0.5;
    at = padding == "border" ? clamp(at, -2, size + 1) : at;
    Taps taps = mode == "nearest"         ? Taps{{roundEven(at), at.like(1)}}
                : mode.ends_with("cubic") ? cubicTaps(at)
                                          : linearTaps(at);
    axes.push_back(padding == "zeros"        ? zeroOutside(taps, size)
                   : padding == "reflection" ? reflectOutside(taps, size, aligned)
                                             : taps);
  }
  Expr pixels = pixelsOf(isFloat(x.type()) ? x.widened() : x.to(DType::F64));
  Expr y = sample(pixels, x.shape(2), axes);
  return (isFloat(x.type()) ? y : roundEven(y)).to(x.type()).moveAxis(-1, 1);
}

Value importAffineGrid(Node& node) {
  Shape sizes = node.counts(1);
  if (sizes.size() != 4 && sizes.size() != 5)
    throw Error(format("its size has {} entries, but needs 4 or 5", sizes.size()));
  int64_t spatial = sizes.size() - 2, rank = sizes.size();
  Size batch = node.g.requireEqual(node.ranked(0, 3).size(0), sizes[0],
                                   "its matrices and its size differ in batch");
  Expr theta = node.shaped(0, {batch, spatial, spatial + 1}).widened();
  auto column = [&](int64_t at) {
    return theta.at(2, at).reshape(join(join({batch}, Shape(spatial, 1)), {spatial}));
  };
  bool aligned = node.flag("align_corners");
  Expr grid = column(spatial);
  for (int64_t axis = 0; axis < spatial; ++axis) {
    const Size& size = sizes[axis + 2];
    Expr twice = iota(node.g, size, theta.type()) * 2;
    Expr at = aligned ? twice / max(size - 1, 1) - 1 : (twice + 1) / size - 1;
    grid = grid + at.along(axis + 1, rank) * column(spatial - 1 - axis);
  }
  return grid.to(node.input(0).type());
}

// Samples the image for each tap of each output, and multiplies that matrix by the filter.
Value importDeformConv(Node& node) {
  Expr x = node.input(0, 3), filter = node.ranked(1, x.rank());
  Geometry geometry = geometryOf(node, x, filter);
  geometry.slide(node.g, /*roundsUp=*/false);
  Size groups = node.positive("group", 1), shifts = node.positive("offset_group", 1);
  Size batch = x.size(0), taps = geometry.window.tapCount(), outputs = product(geometry.outputs);
  Size perShift = divide(node.g, x.size(1), shifts, "channels");
  Size depth = node.g.requireEqual(divide(node.g, x.size(1), groups, "channels"), filter.size(1),
                                   "its filter does not fit its input's channels");
  int64_t spatial = x.rank() - 2;
  Expr offsets = node.shaped(2, join({batch, shifts * taps * spatial}, geometry.outputs))
                     .widened()
                     .reshape({batch * shifts, taps, spatial, outputs});

  std::vector<Taps> axes;
  for (auto [axis, regular] : llvm::enumerate(geometry.tapCoordinates(node.g)))
    axes.push_back(
        zeroOutside(linearTaps(regular.to(offsets.type()) + offsets.at(2, int64_t(axis))),
                    geometry.inputs[axis]));
  Expr image = x.widened().reshape(join({batch * shifts, perShift}, geometry.inputs));
  Expr samples = sample(pixelsOf(image), geometry.inputs, axes);
  if (Expr mask = node.optionalShaped(4, join({batch, shifts * taps}, geometry.outputs)))
    samples = samples * mask.widened().reshape({batch * shifts, taps, outputs, 1});

  Expr rows = filter.widened().reshape(
      {groups, divide(node.g, filter.size(0), groups, "filters"), depth * taps});
  Expr y = matmul(rows, samples.moveAxis(-1, 1).reshape({batch, groups, depth * taps, outputs}))
               .reshape(join({batch, filter.size(0)}, geometry.outputs));
  if (Expr bias = node.optionalShaped(3, {filter.size(0)}))
    y = y + bias.widened().along(1, y.rank());
  return y.to(x.type());
}

} // namespace

Operators samplingOperators() {
  return {
      {"AffineGrid", importAffineGrid},
      {"DeformConv", importDeformConv},
      {"GridSample", importGridSample},
  };
}

} // namespace wherry::onnx_import
