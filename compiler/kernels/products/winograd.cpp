// Winograd's F(m×m, 3×3), which makes an m×m tile of outputs from (m+2)² products where the direct
// method takes 9m². It interpolates at 0, ±1 and ∞ for m = 2, and also at ±2 for m = 4; larger
// tiles lose too much in float32.
//
// A task transforms a block of input tiles into scratch memory. Then, a panel of output channels at
// a time, it makes one matrix product for each of the (m+2)² positions and transforms those back.
#include "compiler/graph/rows.h"
#include "compiler/kernels/products/micro_kernel.h"
#include "compiler/kernels/schedules.h"

namespace wherry {

using namespace graph;

namespace {

/// Weights are used once a run, so they come from memory, at about this rate.
constexpr double kMemoryBytesPerCycle = 4;

Vectors transformInput(const Vectors& d) {
  if (d.size() == 4)
    return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]};
  Vector even1 = fma(d[2], -4, d[4]), odd1 = fma(d[1], -4, d[3]), even2 = d[4] - d[2],
         odd2 = d[3] - d[1];
  return {fma(d[0] - d[2], 4, even2), even1 + odd1,         even1 - odd1,
          fma(odd2, 2, even2),        fma(odd2, -2, even2), fma(odd2, -4, d[5] - d[3])};
}

Vectors transformOutput(const Vectors& p) {
  Vector sum1 = p[1] + p[2], difference1 = p[1] - p[2];
  if (p.size() == 4)
    return {p[0] + sum1, difference1 + p[3]};
  Vector sum2 = p[3] + p[4], difference2 = p[3] - p[4];
  return {p[0] + sum1 + sum2, fma(difference2, 2, difference1), fma(sum2, 4, sum1),
          fma(difference2, 8, difference1) + p[5]};
}

/// Each position's weight is the filter, as a polynomial, at its point.
void transformFilter(int side, const double* g, int stride, double* u, int uStride) {
  auto at = [&](double x) { return g[0] + x * g[stride] + x * x * g[2 * stride]; };
  const double small[] = {g[0], at(1) / 2, at(-1) / 2, g[2 * stride]};
  const double large[] = {g[0] / 4,   at(1) / -6,  at(-1) / -6,
                          at(2) / 24, at(-2) / 24, g[2 * stride]};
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

/// Applies a one-dimensional transform to the columns of a square, then to its rows.
void transformSquare(int side, Vectors (*transform)(const Vectors&),
                     function_ref<Vector(int, int)> load,
                     function_ref<void(int, int, Vector)> store) {
  std::vector<Vectors> rows;
  for (int x = 0; x < side; ++x) {
    Vectors column;
    for (int y = 0; y < side; ++y)
      column.push_back(load(y, x));
    column = transform(column);
    rows.resize(column.size());
    for (auto [row, value] : llvm::zip(rows, column))
      row.push_back(value);
  }
  for (auto [y, row] : llvm::enumerate(rows))
    for (auto [x, value] : llvm::enumerate(transform(row)))
      store(y, x, value);
}

Shape tileGrid(ConvOp op, int64_t m) {
  return {sizeOf(op, 0), ceilDiv(sizeOf(op, 2), m), ceilDiv(sizeOf(op, 3), m)};
}

class WinogradSchedule {
public:
  WinogradSchedule(Kernel& k, ConvOp op, const Epilogue& out, int m)
      : k(k), op(op), out(out), m(m), side(m + 2), positions(side * side),
        input(k.view(op.getInput())), depth(sizeOf(op.getInput(), 1).constant()),
        columns(sizeOf(op, 1).constant()), grid(tileGrid(op, m)), tiles(product(grid)),
        shape(chooseTile(k, tiles.estimate(), columns)), blockTiles(chooseBlockTiles()),
        // The odd line keeps the positions, which are written together, out of each other's cache
        // sets.
        inputPlane(roundUp(blockTiles * depth, int64_t{32}) + 16),
        productPlane(blockTiles * shape.columns()),
        weights(k.constant(packPanels(transformFilters(*constantOf(op.getFilter()), side),
                                      shape.columns(), shape.lanes))),
        zeros(k.constant(Tensor(DType::F32, {depth}))) {}

  std::string emit() {
    // With fewer blocks than threads, several threads each transform a block and share its panels.
    Index blocks = k.size(ceilDiv(tiles, blockTiles)),
          panels = ceilDiv(columns, int64_t{shape.columns()});
    Index shares = min(ceilDiv(k.threads(), max(blocks, 1)), panels);
    double cycles = double(positions) * depth * cyclesPerStep(shape, tiles.estimate(), columns);
    k.parallel(blocks * shares, cycles, [&](Index task) {
      Index first = task / shares * blockTiles, end = min(first + blockTiles, k.size(tiles)),
            share = task % shares;
      Pointer inputs = k.scratch(DType::F32, positions * (inputPlane + productPlane));
      Pointer products = inputs + positions * inputPlane;
      k.loop(first, end, 1,
             [&](Index tile) { emitInputTile(tile, inputs + (tile - first) * depth); });
      Index from = panels * share / shares * shape.columns(),
            to = panels * (share + 1) / shares * shape.columns();
      k.tiles(from, min(to, columns), columns, shape.columns(), [&](Index column, Index width) {
        emitProducts(inputs, products, first, end, column, width);
        k.loop(first, end, 1, [&](Index tile) {
          emitOutputTile(tile, products + (tile - first) * shape.columns(), column,
                         width.constant());
        });
      });
    });
    return "winograd" + std::to_string(m) + " " + shape.text();
  }

private:
  /// A block's transformed inputs should stay in cache, but every block reads all the weights
  /// again.
  int64_t chooseBlockTiles() const {
    int64_t fitting = k.processor().l2Bytes / 2 / (positions * depth * 4) / shape.rows;
    Dims candidates;
    for (int64_t rowTiles : Dims{std::clamp<int64_t>(fitting, 5, 8), 4, 12, 2, 8, 20, 1}) {
      if (tiles.isConstant()) {
        int64_t all = ceilDiv(tiles.constant(), int64_t{shape.rows}),
                blocks = ceilDiv(all, rowTiles);
        rowTiles = ceilDiv(all, blocks > 1 ? roundUp(blocks, int64_t{2}) : 1);
      }
      candidates.push_back(rowTiles * shape.rows);
    }
    return k.choices().pick("block", candidates);
  }

  void emitInputTile(Index tile, const Pointer& to) {
    std::vector<Index> cell = unflatten(k, grid, tile);
    Shape before = op.getBefore(), sizes = input.layout.shape;
    Index top = cell[1] * m - k.size(before[0]), left = cell[2] * m - k.size(before[1]);
    std::vector<Pointer> pixels;
    for (int y = 0; y < side; ++y)
      for (int x = 0; x < side; ++x)
        pixels.push_back(
            select(isBelow(top + y, k.size(sizes[2])) & isBelow(left + x, k.size(sizes[3])),
                   input.at(0, cell[0]).at(2, top + y).at(3, left + x).pointer(), zeros));
    k.tiles(depth, shape.lanes, [&](Index channel, Index count) {
      Lanes lanes(shape.lanes, count);
      transformSquare(
          side, transformInput,
          [&](int y, int x) { return (pixels[y * side + x] + channel).load(lanes); },
          [&](int y, int x, Vector value) {
            (to + (y * side + x) * inputPlane + channel).store(value, lanes);
          });
    });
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
    auto inside = [&](int64_t axis, int offset) -> Condition {
      const Size& size = out.shape()[axis];
      bool always =
          offset == 0 || exactDiv(size, m) || (size.isConstant() && offset < size.constant() % m);
      return always ? true : cell[axis - 1] * m + offset < k.size(size);
    };
    k.tiles(width, shape.lanes, [&](Index channel, Index count) {
      Epilogue corner =
          out.at(0, cell[0]).at(1, column + channel).at(2, cell[1] * m).at(3, cell[2] * m);
      transformSquare(
          side, transformOutput,
          [&](int y, int x) {
            return (from + (y * side + x) * productPlane + channel).load(shape.lanes);
          },
          [&](int y, int x, Vector value) {
            k.when(inside(2, y) & inside(3, x),
                   [&] { corner.at(2, y).at(3, x).store(1, {shape.lanes, count}, value); });
          });
    });
  }

  Kernel& k;
  ConvOp op;
  const Epilogue& out;
  const int m, side, positions;
  const View input;
  const int64_t depth, columns;
  const Shape grid;
  const Size tiles;
  const TileShape shape;
  const int64_t blockTiles, inputPlane, productPlane;
  const Pointer weights, zeros;
};

} // namespace

int winogradTile(const Kernel& k, ConvOp op) {
  Window window = windowOf(op);
  Value x = op.getInput();
  if (k.processor().small || window.taps != Dims{3, 3} || window.strides != Dims{1, 1} ||
      window.dilations != Dims{1, 1} || op.getGroups() != 1 || dtypeOf(x) != DType::F32 ||
      !constantOf(op.getFilter()) || !sizeOf(x, 1).isConstant() || placeOf(x).strides[1] != 1)
    return 0;
  int64_t depth = sizeOf(x, 1).constant(), columns = sizeOf(op, 1).constant();
  auto productCycles = [&](int64_t rows, int64_t positions) {
    TileShape tile = rankTiles(k, plainDot(k, DType::F32), rows, columns).front();
    double arithmetic = cyclesPerStep(tile, rows, columns);
    double memory = 4.0 * columns / kMemoryBytesPerCycle;
    return double(positions * depth) *
           (std::max(arithmetic, memory) + 0.3 * std::min(arithmetic, memory));
  };
  auto tilesOf = [&](int64_t m) {
    Shape grid = tileGrid(op, m);
    grid[1] = ceilDiv(wholeRowsOf(op), m);
    return product(grid).estimate();
  };
  std::map<int, double> cycles{{0, productCycles(tilesOf(1), 9)}};
  for (int m : {2, 4}) {
    int64_t tiles = tilesOf(m), positions = (m + 2) * (m + 2);
    int64_t vectors = ceilDiv(depth, int64_t{k.lanes()}) + ceilDiv(columns, int64_t{k.lanes()});
    cycles[m] = productCycles(tiles, positions) + 5.0 * tiles * positions * vectors;
  }
  std::vector<int> sides{0, 2, 4};
  llvm::stable_sort(sides, [&](int a, int b) { return cycles[a] < cycles[b]; });
  return k.choices().pick("algorithm", sides,
                          [](int m) { return m == 0 ? "direct" : "winograd" + std::to_string(m); });
}

std::string scheduleWinograd(Kernel& k, ConvOp op, const Epilogue& out, int tile) {
  return WinogradSchedule(k, op, out, tile).emit();
}

} // namespace wherry
