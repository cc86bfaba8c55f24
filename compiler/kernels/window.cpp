// Depthwise convolution and pooling. Lanes are channels, and a tile is a run of pixels along the
// last axis, so each input vector is loaded once for all the pixels that use it. Along the other
// axes the loop over taps simply leaves out those that fall outside.
#include "compiler/emit/functions.h"
#include "compiler/kernels/schedules.h"

namespace wherry {

using namespace graph;

namespace {

/// Windows wider than this are walked by a loop, and not unrolled.
constexpr int64_t kMaxUnrolledTaps = 9;
constexpr int64_t kMaxTilePixels = 8;

class WindowSchedule {
public:
  /// Folds with `fn`, after multiplying by `filter` ([channel, 1, taps...]) if there is one.
  WindowSchedule(Kernel& k, Operation* op, Fn fn, std::optional<View> filter)
      : k(k), window(windowOf(op)), fn(fn), input(k.view(op->getOperand(0))),
        filter(std::move(filter)), last(window.rank() - 1), inputs(input.layout.shape.back()),
        outputs(shapeOf(op->getResult(0)).back()) {}

  std::string emit(const Epilogue& out) {
    Axes lines = join({0}, axesBetween(2, 2 + last));
    Shape grid = pick(out.shape(), lines);
    double cycles =
        double(product(out.shape()).estimate()) / k.lanes() * (window.tapCount() + out.cost());
    int64_t tile = chooseTilePixels();
    k.parallel(k.size(product(grid)), cycles, [&](Index task) {
      line = unflatten(k, grid, task);
      emitLine(out.at(lines, task), tile);
    });
    return tile == 0 ? "window"
                     : "window " + std::to_string(tile) + "x" + std::to_string(k.lanes());
  }

private:
  /// 0 if pixels are to be computed one at a time, with loops over all taps.
  int64_t chooseTilePixels() const {
    if (k.processor().small || window.taps[last] > kMaxUnrolledTaps ||
        window.span(last) > 4 * kMaxUnrolledTaps)
      return 0;
    int64_t most = std::clamp<int64_t>(
        k.processor().registers - (filter ? window.taps[last] : 0) - 2, 1, kMaxTilePixels);
    return outputs.isConstant() ? ceilDiv(outputs.constant(), ceilDiv(outputs.constant(), most))
                                : std::min<int64_t>(most, 4);
  }

  void emitLine(const Epilogue& out, int64_t tile) {
    auto singly = [&](Index begin, Index end) {
      k.loop(begin, end, 1, [&](Index pixel) { emitTile(out, pixel, 0); });
    };
    if (tile == 0) {
      singly(0, k.size(outputs));
      return;
    }
    // The windows of the pixels in [first, end) lie wholly inside.
    Size stride = window.strides[last], before = window.before[last];
    Size first = min(ceilDiv(before, stride), outputs);
    Size end = max(min(floorDiv(inputs + before - window.span(last), stride) + 1, outputs), first);
    if (!isStatic(Shape{first, end, outputs, inputs, before}) ||
        (first + outputs - end).constant() > 4 * tile) {
      Index stop = k.size(first + floorDiv(end - first, tile) * tile);
      singly(0, k.size(first));
      k.loop(k.size(first), stop, tile, [&](Index pixel) { emitTile(out, pixel, tile); });
      singly(stop, k.size(outputs));
      return;
    }
    // A tile at a known position leaves out the taps that fall outside while it is generated.
    int64_t from = roundUp(first.constant(), tile),
            to = std::max(end.constant() / tile * tile, from);
    k.loop(from, to, tile, [&](Index pixel) { emitTile(out, pixel, tile); });
    for (int64_t pixel = 0; pixel < outputs.constant(); pixel += tile)
      if (pixel < from || pixel >= to)
        emitTile(out, pixel, std::min(tile, outputs.constant() - pixel));
  }

  /// `count` pixels from `pixel` on; with 0, one pixel whose taps may fall anywhere.
  void emitTile(const Epilogue& out, Index pixel, int64_t count) {
    k.tiles(out.shape()[1], k.lanes(), [&](Index channel, Index width) {
      Lanes lanes(k.lanes(), width);
      Vectors sums(std::max<int64_t>(count, 1), identity(k, fn, input.data.type(), k.lanes()));
      std::optional<View> taps = filter ? std::optional(filter->at(0, channel)) : std::nullopt;
      sums = foldTaps(0, input.at(0, line[0]).at(1, channel), taps, {pixel, count, lanes}, sums);
      for (auto [at, sum] : llvm::enumerate(sums))
        out.at(2 + last, pixel + at).at(1, channel).store(1, lanes, sum);
    });
  }

  struct Run {
    Index pixel;
    int64_t count;
    Lanes lanes;
  };

  Vectors foldTaps(size_t axis, const View& from, const std::optional<View>& taps, const Run& run,
                   const Vectors& sums) {
    if (axis == last && run.count > 0)
      return foldRun(from, taps, run, sums);
    if (axis > last)
      return {fold(sums[0], from.load(1, run.lanes), taps ? loadTap(*taps, run.lanes) : Vector())};
    int64_t dilation = window.dilations[axis];
    Index origin = (axis == last ? run.pixel : line[1 + axis]) * window.strides[axis] -
                   k.size(window.before[axis]);
    Index room = k.size(input.layout.shape[2 + axis]) - origin;
    Index begin = ceilDiv(max(0 - origin, 0), dilation),
          end = min(ceilDiv(max(room, 0), dilation), window.taps[axis]);
    return k.loop(begin, end, 1, sums, [&](Index tap, const Vectors& sums) {
      return foldTaps(axis + 1, from.at(2 + axis, origin + tap * dilation),
                      taps ? std::optional(taps->at(2 + axis, tap)) : std::nullopt, run, sums);
    });
  }

  Vectors foldRun(const View& from, const std::optional<View>& taps, const Run& run, Vectors sums) {
    Vectors weights(window.taps[last]);
    for (auto [tap, weight] : llvm::enumerate(weights))
      weight = taps ? loadTap(taps->at(2 + last, tap), run.lanes) : Vector();
    std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>> usesOfColumn;
    for (int64_t at = 0; at < run.count; ++at)
      for (int64_t tap = 0; tap < window.taps[last]; ++tap)
        usesOfColumn[at * window.strides[last] + tap * window.dilations[last]].emplace_back(at,
                                                                                            tap);
    Index origin = run.pixel * window.strides[last] - k.size(window.before[last]);
    for (const auto& [offset, uses] : usesOfColumn) {
      if (origin.known() && isBelow(origin + offset, k.size(inputs)).known() == false)
        continue;
      Vector x = from.at(2 + last, origin + offset).load(1, run.lanes);
      for (auto [at, tap] : uses)
        sums[at] = fold(sums[at], x, weights[tap]);
    }
    return sums;
  }

  static Vector loadTap(const View& tap, Lanes lanes) { return tap.load(0, lanes); }
  Vector fold(Vector sum, Vector x, Vector weight) const {
    return weight ? fma(x, weight, sum) : apply(fn, {sum, x});
  }

  Kernel& k;
  const Window window;
  const Fn fn;
  const View input;
  const std::optional<View> filter;
  const size_t last;
  const Size inputs, outputs;
  std::vector<Index> line; ///< The image, and the position along each spatial axis but the last.
};

} // namespace

std::string scheduleDepthwise(Kernel& k, ConvOp op, const Epilogue& out) {
  const Tensor* weights = constantOf(op.getFilter());
  if (!weights)
    return WindowSchedule(k, op, Fn::Add, k.view(op.getFilter())).emit(out);
  Axes channelsLast = join(axesBetween(1, rankOf(op)), {0});
  Shape shape = shapeOf(op.getFilter());
  View filter{&k,
              k.constant(weights->transposed(channelsLast)),
              {shape, denseStrides(shape, channelsLast)}};
  return WindowSchedule(k, op, Fn::Add, filter).emit(out);
}

std::string schedule(Kernel& k, PoolOp op, const Epilogue& out) {
  return WindowSchedule(k, op, op.getFn(), std::nullopt).emit(out);
}

} // namespace wherry
