// Winograd's method in floats (winograd_method.h) on a CPU. A task transforms a block of input
// tiles into scratch memory. Then, a panel of output channels at a time, it makes one matrix
// product for each of the (m+2)² positions and transforms those back.
//
// A tile that is not safe is made by the direct method. That finds a filter's corners among the
// transformed weights, and the other five taps in a table of its own.
#include "compiler/kernels/products/winograd.h"

#include "compiler/emit/functions.h"

#include <cmath>

namespace wherry {

using namespace graph;
using namespace winograd;

namespace {

/// Weights are used once a run, so they come from memory, at about this rate.
constexpr double kMemoryBytesPerCycle = 4;

/// [output channel, input channel, 3, 3] as [tap × input channel, output channel], for the taps 1,
/// 3, 4, 5 and 7.
Tensor tapsButCorners(const Tensor& filters) {
  int64_t outputs = filters.dims()[0], inputs = filters.dims()[1];
  Tensor result(DType::F32, {1, 5 * inputs, outputs});
  float* to = result.data<float>();
  for (int tap : {1, 3, 4, 5, 7})
    for (int64_t c = 0; c < inputs; ++c)
      for (int64_t m = 0; m < outputs; ++m)
        *to++ = filters.data<float>()[(m * inputs + c) * 9 + tap];
  return result;
}

class WinogradSchedule : WinogradTiles {
public:
  WinogradSchedule(Kernel& k, ConvOp op, const Epilogue& out, int m)
      : WinogradTiles(k, op, out, m, plainDot(k, DType::F32)),
        byChannel(gainsOf(*constantOf(op.getFilter()))), blockTiles(chooseBlockTiles(5, 8)),
        // The odd line keeps the positions, which are written together, out of each other's cache
        // sets.
        inputPlane(roundUp(blockTiles * depth, int64_t{32}) + 16),
        productPlane(blockTiles * shape.columns()),
        weights(k.constant(packPanels(transformFilters(*constantOf(op.getFilter()), side),
                                      shape.columns(), shape.lanes))),
        gains(k.constant(Tensor::fromDoubles(DType::F32, {depth}, byChannel.all))),
        sureGains(k.constant(Tensor::fromDoubles(DType::F32, {depth}, byChannel.sure))),
        otherTaps(k.constant(packPanels(tapsButCorners(*constantOf(op.getFilter())),
                                        shape.columns(), shape.lanes))) {}

  std::string emit() {
    double cycles = double(positions) * depth * cyclesPerStep(shape, tiles.estimate(), columns);
    forEachTask(blockTiles, cycles, [&](Index first, Index end, Index from, Index to) {
      Pointer inputs = k.scratch(DType::F32, positions * (inputPlane + productPlane) + blockTiles);
      Pointer products = inputs + positions * inputPlane;
      Pointer safe = (products + positions * productPlane).as(DType::I32);
      k.loop(first, end, 1, [&](Index tile) {
        Vector isSafe = emitInputTile(tile, inputs + (tile - first) * depth);
        (safe + (tile - first)).store(isSafe.convert(DType::I32));
      });
      k.tiles(from, to, columns, shape.columns(), [&](Index column, Index width) {
        emitProducts(inputs, products, first, end, column, width);
        k.loop(first, end, 1, [&](Index tile) {
          Pointer own = products + (tile - first) * shape.columns();
          Condition isSafe = 0 < (safe + (tile - first)).load().toIndex();
          k.when(isSafe, [&] { emitOutputTile(tile, own, column, width.constant()); });
          k.when(!isSafe, [&] { emitDirectTile(tile, own, column, width.constant()); });
        });
      });
    });
    return text();
  }

private:
  /// Where the image ends before a tile's centre, so do the outputs whose windows lack its last
  /// pixels. So the nearest pixel serves as that centre.
  Pointer nearestPixel(const std::vector<Index>& cell, int y, int x) const {
    auto inside = [&](int64_t axis, int offset) {
      return min(inputAt(cell, axis, offset), inputSize(axis) - 1);
    };
    return input.at(0, cell[0]).at(2, inside(2, y)).at(3, inside(3, x)).pointer();
  }

  /// The totals over all channels of the `count` vectors that `terms` gives for some.
  Vectors sumChannels(size_t count, function_ref<Vectors(Index, Lanes)> terms) {
    auto add = [&](Index channel, Lanes lanes, Vectors sums) {
      for (auto [sum, term] : llvm::zip(sums, terms(channel, lanes)))
        sum = lanes.all() ? sum + term
                          : select(firstLanes(k, lanes.width, lanes.count), sum + term, sum);
      return sums;
    };
    int64_t whole = depth / shape.lanes * shape.lanes;
    Vectors sums(count, Vector::constant(k, DType::F32, shape.lanes, 0));
    sums = k.loop(0, whole, shape.lanes, sums,
                  [&](Index at, const Vectors& old) { return add(at, shape.lanes, old); });
    if (whole < depth)
      sums = add(whole, {shape.lanes, depth - whole}, sums);
    for (Vector& sum : sums)
      sum = foldLanes(Fn::Add, sum);
    return sums;
  }

  /// Returns whether the tile is safe to transform back.
  Vector emitInputTile(Index tile, const Pointer& to) {
    std::vector<Index> cell = unflatten(k, grid, tile);
    std::vector<Pointer> pixels;
    for (int y = 0; y < side; ++y)
      for (int x = 0; x < side; ++x)
        pixels.push_back(pixelAt(cell, y, x));
    Vector all = sumChannels(1, [&](Index channel, Lanes lanes) {
      Vector squares, ofColumn;
      auto load = [&](int y, int x) {
        Vector value = (pixels[y * side + x] + channel).load(lanes);
        ofColumn = y == 0 ? value * value : fma(value, value, ofColumn);
        if (y == side - 1)
          squares = x == 0 ? ofColumn : squares + ofColumn;
        return value;
      };
      transformSquare(side, transformInput, load, [&](int y, int x, Vector value) {
        (to + (y * side + x) * inputPlane + channel).store(value, lanes);
      });
      return Vectors{squares * (gains + channel).load(lanes)};
    })[0];
    Guard guard(m, byChannel, all);
    Vector passes = guard.passes(sumChannels(guard.sumCount(), [&](Index channel, Lanes lanes) {
      return guard.terms(
          [&](int y, int x) { return (nearestPixel(cell, y, x) + channel).load(lanes); },
          (sureGains + channel).load(lanes));
    }));
    return k.choose(guard.isFaint().toCondition(), [&] { return Vectors{isAllZeros(to)}; },
                    {passes})[0];
  }

  /// Of a transformed tile. Blank parts of an image give such tiles, which must stay quick.
  Vector isAllZeros(const Pointer& tile) {
    Vectors sum{Vector::constant(k, DType::F32, shape.lanes, 0)};
    sum = k.loop(0, positions, 1, sum, [&](Index position, const Vectors& before) {
      return k.loop(0, depth, shape.lanes, before, [&](Index at, const Vectors& old) {
        Lanes lanes(shape.lanes, depth % shape.lanes ? min(depth - at, shape.lanes) : shape.lanes);
        return Vectors{old[0] + abs((tile + position * inputPlane + at).load(lanes))};
      });
    });
    Vector total = foldLanes(Fn::Add, sum[0]);
    return equal(total, total.like(0));
  }

  void emitProducts(const Pointer& inputs, const Pointer& products, Index first, Index end,
                    Index column, Index width) {
    int64_t stride = roundUp(width.constant(), int64_t{shape.lanes});
    k.loop(positions, [&](Index position) {
      k.tiles(first, end, tiles, shape.rows, [&](Index tile, Index height) {
        Panel panel{weights + column * (positions * depth) + position * (depth * stride), stride,
                    stride};
        if (blockTiles > shape.rows)
          panel.prefetchNext(k, depth * stride, (tile - first) / shape.rows,
                             blockTiles / shape.rows);
        Tile sums(k, DType::F32, shape, height, width);
        std::vector<Pointer> rows;
        rows.reserve(sums.rows());
        for (int r = 0; r < sums.rows(); ++r)
          rows.push_back(inputs + position * inputPlane +
                         (tile - first + min(height - 1, r)) * depth);
        sums = multiplyInto(k, sums, rows, 1, depth, panel);
        for (int r = 0; r < sums.rows(); ++r)
          for (int v = 0; v < sums.vectors(); ++v)
            (products + position * productPlane + (tile - first + r) * shape.columns() +
             v * shape.lanes)
                .store(sums(r, v));
      });
    });
  }

  void emitOutputTile(Index tile, const Pointer& from, Index column, int64_t width) {
    std::vector<Index> cell = unflatten(k, grid, tile);
    k.tiles(width, shape.lanes, [&](Index channel, Index count) {
      Epilogue corner =
          out.at(0, cell[0]).at(1, column + channel).at(2, cell[1] * m).at(3, cell[2] * m);
      transformSquare(
          side, transformOutput,
          [&](int y, int x) {
            return (from + (y * side + x) * productPlane + channel).load(shape.lanes);
          },
          [&](int y, int x, Vector value) {
            k.when(isInside(cell, 2, y) & isInside(cell, 3, x),
                   [&] { corner.at(2, y).at(3, x).store(1, {shape.lanes, count}, value); });
          });
    });
  }

  /// The weights of one tap, for the panel at `column`.
  Pointer tapAt(Index tap, Index column, int64_t stride) const {
    Index y = tap / 3, x = tap % 3, corner = (y * side + x) / 2 * (side - 1);
    return select(equal(y % 2 + x % 2, 0), weights + (column * positions + corner * stride) * depth,
                  otherTaps + (column * 5 + (tap / 2 + tap / 5) * stride) * depth);
  }

  /// It is rare, so its code is short. A row of sums waits in `room`, the tile's products.
  void emitDirectTile(Index tile, const Pointer& room, Index column, int64_t width) {
    std::vector<Index> cell = unflatten(k, grid, tile);
    int64_t vectors = ceilDiv(width, int64_t{shape.lanes}), stride = vectors * shape.lanes;
    k.loop(inImage(cell, 2), [&](Index y) {
      Vectors sums(m * vectors, Vector::constant(k, DType::F32, shape.lanes, 0));
      sums = k.loop(0, 9, 1, sums, [&](Index tap, const Vectors& before) {
        Pointer taps = tapAt(tap, column, stride);
        std::vector<Pointer> pixels(m);
        for (int x = 0; x < m; ++x)
          pixels[x] = pixelAt(cell, y + tap / 3, tap % 3 + x);
        return k.loop(0, depth, 1, before, [&](Index d, Vectors row) {
          for (auto [at, sum] : llvm::enumerate(row))
            sum = fma((pixels[at / vectors] + d).load().broadcast(shape.lanes),
                      (taps + d * stride + at % vectors * shape.lanes).load(shape.lanes), sum);
          return row;
        });
      });
      for (auto [at, sum] : llvm::enumerate(sums))
        (room + at / vectors * productPlane + at % vectors * shape.lanes).store(sum);
      k.loop(0, width, shape.lanes, [&](Index channel) {
        Epilogue row =
            out.at(0, cell[0]).at(1, column + channel).at(2, cell[1] * m + y).at(3, cell[2] * m);
        Index count = width == stride ? Index(shape.lanes) : min(width - channel, shape.lanes);
        k.loop(inImage(cell, 3), [&](Index x) {
          row.at(3, x).store(1, {shape.lanes, count},
                             (room + x * productPlane + channel).load(shape.lanes));
        });
      });
    });
  }

  const Gains byChannel;
  const int64_t blockTiles, inputPlane, productPlane;
  const Pointer weights, gains, sureGains, otherTaps;
};

/// The side of the output tile with which it would be fastest, or 0 for the direct method.
int winogradTile(const Kernel& k, ConvOp op) {
  if (!suitsWinograd(k, op) || !isAllowed(op))
    return 0;
  Value x = op.getInput();
  int64_t depth = sizeOf(x, 1).constant(), columns = sizeOf(op, 1).constant();
  auto productCycles = [&](int64_t rows, int64_t positions) {
    TileShape tile = rankTiles(k, plainDot(k, DType::F32), rows, columns).front();
    double arithmetic = cyclesPerStep(tile, rows, columns);
    double memory = 4.0 * columns / kMemoryBytesPerCycle;
    return double(positions * depth) *
           (std::max(arithmetic, memory) + 0.3 * std::min(arithmetic, memory));
  };
  std::map<int, double> cycles{{0, productCycles(tileCount(op, 1), 9)}};
  for (int m : {2, 4}) {
    int64_t tiles = tileCount(op, m), positions = (m + 2) * (m + 2);
    int64_t vectors = ceilDiv(depth, int64_t{k.lanes()}) + ceilDiv(columns, int64_t{k.lanes()});
    cycles[m] = productCycles(tiles, positions) + 5.0 * tiles * positions * vectors;
  }
  return pickWinogradTile(k, cycles);
}

} // namespace

std::optional<std::string> scheduleWinograd(Kernel& k, ConvOp op, const Epilogue& out) {
  int m = winogradTile(k, op);
  if (m == 0)
    return std::nullopt;
  return WinogradSchedule(k, op, out, m).emit();
}

} // namespace wherry
