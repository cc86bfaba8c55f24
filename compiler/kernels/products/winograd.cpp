// Winograd's method in floats. It interpolates at 0, ±1 and ∞ for m = 2, and at 0, ±√½, ±√2 and ∞
// for m = 4, which rounds a quarter as much as the usual ±1 and ±2. Larger tiles lose too much in
// float32.
//
// A task transforms a block of input tiles into scratch memory. Then, a panel of output channels at
// a time, it makes one matrix product for each of the (m+2)² positions and transforms those back.
//
// Every input of a tile takes part in every output, and those outside an output's window cancel
// only up to rounding. So a tile whose inputs are not finite, or dwarf those of one of its windows,
// is made by the direct method. That finds a filter's corners among the transformed weights, and
// the other five taps in a table of its own.
#include "compiler/kernels/products/winograd.h"

#include "compiler/emit/functions.h"
#include "compiler/graph/decisions.h"
#include "compiler/graph/window.h"

#include <cmath>
#include <numbers>

namespace wherry {

using namespace graph;

namespace {

/// Weights are used once a run, so they come from memory, at about this rate.
constexpr double kMemoryBytesPerCycle = 4;
constexpr double kRoot2 = std::numbers::sqrt2;
/// A smaller sum of squares may have lost terms to underflow, and says nothing.
constexpr double kLeastSquares = 0x1p-100;

/// How many times a tile's sum of squares may be that of a pixel in each window. The error that an
/// outlier leaves grows with the root of this and of the depth, and stays under what `check`
/// allows.
double mostContrast(int m, int64_t depth) {
  return m == 2 ? 0x1p11 : std::clamp(0x1p17 / depth, 0x1p9, 0x1p11);
}

Vectors transformInput(const Vectors& d) {
  if (d.size() == 4)
    return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]};
  Vector even1 = fma(d[2], -2, d[4]), odd1 = fma(d[1], -2, d[3]), even2 = fma(d[2], -0.5, d[4]),
         odd2 = fma(d[1], -0.5, d[3]);
  return {fma(d[2], -2.5, d[0] + d[4]), fma(odd1, kRoot2 / 2, even1), fma(odd1, -kRoot2 / 2, even1),
          fma(odd2, kRoot2, even2),     fma(odd2, -kRoot2, even2),    fma(d[3], -2.5, d[1] + d[5])};
}

Vectors transformOutput(const Vectors& p) {
  Vector sum1 = p[1] + p[2], difference1 = p[1] - p[2];
  if (p.size() == 4)
    return {p[0] + sum1, difference1 + p[3]};
  // The weights at ±√½ are halved, which saves a multiplication here.
  Vector sum2 = p[3] + p[4], difference2 = p[3] - p[4];
  return {fma(sum1, 2, p[0] + sum2), (difference1 + difference2) * kRoot2, fma(sum2, 2, sum1),
          fma(fma(difference2, 4, difference1), kRoot2 / 2, p[5])};
}

/// Each position's weight is the filter, as a polynomial, at its point.
void transformFilter(int side, const double* g, int stride, double* u, int uStride) {
  auto at = [&](double x) { return g[0] + x * g[stride] + x * x * g[2 * stride]; };
  const double small[] = {g[0], at(1) / 2, at(-1) / 2, g[2 * stride]};
  const double large[] = {g[0],           at(kRoot2 / 2) / -3, at(-kRoot2 / 2) / -3,
                          at(kRoot2) / 6, at(-kRoot2) / 6,     g[2 * stride]};
  for (int i = 0; i < side; ++i)
    u[i * uStride] = side == 4 ? small[i] : large[i];
}

/// [output channel, input channel, 3, 3] as [position × input channel, output channel].
Tensor transformFilters(const Tensor& filters, int side) {
  int64_t outputs = filters.dims()[0], inputs = filters.dims()[1];
  Tensor result(DType::F32, {1, side * side * inputs, outputs});
  for (int64_t c = 0; c < inputs; ++c) {
    for (int64_t m = 0; m < outputs; ++m) {
      double g[9], half[18], u[36];
      std::copy_n(filters.data<float>() + (m * inputs + c) * 9, 9, g);
      for (int column = 0; column < 3; ++column)
        transformFilter(side, g + column, 3, half + column, 3);
      for (int row = 0; row < side; ++row)
        transformFilter(side, half + row * 3, 1, u + row * side, 1);
      for (int position = 0; position < side * side; ++position)
        result.data<float>()[(position * inputs + c) * outputs + m] =
            static_cast<float>(u[position]);
    }
  }
  return result;
}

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

/// With weights such as 1, -2 or 1/16, the direct method's sums of whole numbers are exact.
bool isExactByDirect(const Tensor& filters) {
  return llvm::all_of(std::span(filters.data<float>(), filters.count()),
                      [](float weight) { return weight * 256 == std::floor(weight * 256); });
}

/// How much each input channel counts for the guard.
struct Gains {
  /// The square of its largest weight, as a share of the largest of all.
  std::vector<double> all;
  /// The same where a large pixel makes every filter's output large, and otherwise 0. A filter may
  /// all but ignore a channel, or under a causal mask a tap of every one.
  std::vector<double> sure;

  /// With few sure channels the guard would refuse most tiles.
  bool canGuard() const { return 4 * llvm::sum_of(sure) > llvm::sum_of(all); }
};

Gains gainsOf(const Tensor& filters) {
  // Training leaves dead filters, whose weights are noise.
  constexpr double kNegligible = 1e-3, kDead = 1e-6;
  int64_t outputs = filters.dims()[0], inputs = filters.dims()[1];
  std::span weights(filters.data<float>(), filters.count());
  std::vector<double> gains(inputs);
  for (auto [at, weight] : llvm::enumerate(weights))
    gains[at / 9 % inputs] = std::max<double>(gains[at / 9 % inputs], std::abs(weight));
  double largest = *llvm::max_element(gains);
  for (double& gain : gains)
    gain = std::pow(gain / largest, 2);
  std::vector<double> sure = gains;
  for (int64_t filter = 0; filter < outputs; ++filter) {
    std::vector<float> byChannel(inputs), byTap(9);
    for (auto [at, weight] : llvm::enumerate(weights.subspan(filter * inputs * 9, inputs * 9)))
      for (float* most : {&byChannel[at / 9], &byTap[at % 9]})
        *most = std::max(*most, std::abs(weight));
    auto [weakest, strongest] = std::ranges::minmax(byTap);
    double least = strongest < kDead * largest ? 0 : kNegligible * strongest;
    for (int64_t channel = 0; channel < inputs; ++channel)
      if (weakest < least || byChannel[channel] < least * std::sqrt(gains[channel]))
        sure[channel] = 0;
  }
  return {gains, sure};
}

class WinogradSchedule : WinogradTiles {
public:
  WinogradSchedule(Kernel& k, ConvOp op, const Epilogue& out, int m, const Gains& byChannel)
      : WinogradTiles(k, op, out, m, plainDot(k, DType::F32)), blockTiles(chooseBlockTiles(5, 8)),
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
  /// Pixels of which each window of the tile has one: the middle four, or for m = 2 one of those.
  /// Where the image ends before them, so do the outputs whose windows lack its last pixels.
  std::vector<Pointer> centresOf(const std::vector<Index>& cell) const {
    auto inside = [&](int64_t axis, int offset) {
      return min(inputAt(cell, axis, offset), inputSize(axis) - 1);
    };
    std::vector<Pointer> centres;
    for (int y = m / 2; y < m; ++y)
      for (int x = m / 2; x < m; ++x)
        centres.push_back(input.at(0, cell[0]).at(2, inside(2, y)).at(3, inside(3, x)).pointer());
    return centres;
  }

  /// Returns whether the tile is safe to transform back.
  Vector emitInputTile(Index tile, const Pointer& to) {
    std::vector<Index> cell = unflatten(k, grid, tile);
    std::vector<Pointer> pixels, centres = centresOf(cell);
    for (int y = 0; y < side; ++y)
      for (int x = 0; x < side; ++x)
        pixels.push_back(pixelAt(cell, y, x));
    Vector zero = Vector::constant(k, DType::F32, shape.lanes, 0);
    // The weighted sums of squares of each centre, and last of the whole tile.
    auto transform = [&](Index channel, Lanes lanes, Vectors sums) {
      Vectors squares;
      for (const Pointer& centre : centres) {
        Vector value = (centre + channel).load(lanes);
        squares.push_back(value * value);
      }
      Vector all, ofColumn;
      auto load = [&](int y, int x) {
        Vector value = (pixels[y * side + x] + channel).load(lanes);
        ofColumn = y == 0 ? value * value : fma(value, value, ofColumn);
        if (y == side - 1)
          all = x == 0 ? ofColumn : all + ofColumn;
        return value;
      };
      transformSquare(side, transformInput, load, [&](int y, int x, Vector value) {
        (to + (y * side + x) * inputPlane + channel).store(value, lanes);
      });
      squares.push_back(all);
      Vectors scales(centres.size(), (sureGains + channel).load(lanes));
      scales.push_back((gains + channel).load(lanes));
      for (auto [sum, square, gain] : llvm::zip(sums, squares, scales)) {
        Vector more = fma(square, gain, sum);
        sum = lanes.all() ? more : select(firstLanes(k, lanes.width, lanes.count), more, sum);
      }
      return sums;
    };
    int64_t whole = depth / shape.lanes * shape.lanes;
    Vectors sums =
        k.loop(0, whole, shape.lanes, Vectors(centres.size() + 1, zero),
               [&](Index at, const Vectors& old) { return transform(at, shape.lanes, old); });
    if (whole < depth)
      sums = transform(whole, {shape.lanes, depth - whole}, sums);
    Vector all = foldLanes(Fn::Add, sums.back()), least = all;
    for (Vector centre : llvm::drop_end(sums))
      least = atMost(least, foldLanes(Fn::Add, centre));
    Condition faint = (least < least.like(kLeastSquares)).toCondition();
    Vector even = (all < all.like(INFINITY)) & (all <= least * mostContrast(m, depth));
    return k.choose(faint, [&] { return Vectors{isAllZeros(to)}; }, {even})[0];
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

  const int64_t blockTiles, inputPlane, productPlane;
  const Pointer weights, gains, sureGains, otherTaps;
};

/// The side of the output tile with which it would be fastest, or 0 for the direct method.
int winogradTile(const Kernel& k, ConvOp op) {
  Window window = windowOf(op);
  Value x = op.getInput();
  if (!suitsWinograd(k, op) || dtypeOf(x) != DType::F32)
    return 0;
  // With more padding than one pixel, a window may have no part in the image.
  for (size_t axis : {0, 1}) {
    Size after = window.overhang(axis, sizeOf(x, 2 + axis), sizeOf(op, 2 + axis));
    if (!Size(1).isAtLeast(window.before[axis]) || !Size(1).isAtLeast(after))
      return 0;
  }
  const Tensor& filters = *constantOf(op.getFilter());
  if (isExactByDirect(filters) || !gainsOf(filters).canGuard() || feedsDecision(op))
    return 0;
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
  return WinogradSchedule(k, op, out, m, gainsOf(*constantOf(op.getFilter()))).emit();
}

} // namespace wherry
