// A task is one block of rows by one panel of columns. The block's rows stay in the second-level
// cache from panel to panel, and a panel streams past each tile of them. The depth is never split,
// so sums stay in registers until the epilogue has had them.
#include "compiler/kernels/contraction.h"

#include "compiler/kernels/micro_kernel.h"

#include <numeric>

namespace wherry {
namespace {

/// Taps are unrolled when there are no more steps than this in a run of them.
constexpr int64_t kMaxUnrolledSteps = 24;

class ContractionSchedule {
public:
  ContractionSchedule(Kernel& k, const Contraction& c, const Epilogue& out)
      : k(k), c(c), out(out), type(computeType(graph::dtypeOf(c.right))),
        batches(product(pick(out.shape(), c.batch))), rows(product(pick(out.shape(), c.rows))),
        columns(out.shape()[c.column]), depth(c.rightLayout.shape.end()[-2]),
        steps(depth * std::accumulate(c.taps.begin(), c.taps.end(), int64_t{1}, std::multiplies())),
        tile(chooseTile(k, rows.estimate(), columns.estimate())), blockRows(chooseBlockRows()) {}

  std::string emit() {
    if (const Tensor* weights = graph::constantOf(c.right))
      packed = k.constant(packPanels(
          c.rightLayout.copyFrom(*weights).reshaped(evaluate(Shape{batches, steps, columns})),
          tile.columns(), tile.lanes));
    else
      right = k.view(c.right, c.rightLayout);

    Shape grid{batches, ceilDiv(rows, blockRows), ceilDiv(columns, tile.columns())};
    double cycles = double(batches.estimate()) * (steps.estimate() + out.cost()) *
                    cyclesPerStep(tile, rows.estimate(), columns.estimate());
    k.parallel(k.size(product(grid)), cycles, [&](Index task) {
      std::vector<Index> cell = unflatten(k, grid, task);
      Index first = cell[2] * tile.columns();
      k.tiles(first, min(first + tile.columns(), k.size(columns)), columns, tile.columns(),
              [&](Index column, Index width) {
                emitTask(cell[0], cell[1] * blockRows, column, width);
              });
    });
    return tile.text();
  }

private:
  int64_t chooseBlockRows() const {
    int64_t bytes = byteWidth(type),
            tiles = ceilDiv(std::max<int64_t>(rows.estimate(), 1), int64_t{tile.rows});
    int64_t weightBytes = steps.estimate() * columns.estimate() * bytes;
    int64_t inputBytes = std::max<int64_t>(depth.estimate() * bytes, 1),
            outputBytes = columns.estimate() * bytes;
    const Processor& processor = k.processor();
    // With few weights, the output is the traffic, and short blocks write it nearly in order.
    bool fewWeights = graph::constantOf(c.right) && weightBytes <= processor.l2Bytes / 4;
    int64_t fitting = fewWeights ? processor.l1Bytes / (inputBytes + outputBytes)
                                 : processor.l2Bytes / 2 / inputBytes;
    int64_t blockTiles = std::max<int64_t>(fitting / tile.rows, 4);
    if (!rows.isConstant())
      return blockTiles * tile.rows;
    int64_t blocks = ceilDiv(tiles, blockTiles);
    return ceilDiv(tiles, blocks > 1 ? roundUp(blocks, int64_t{2}) : 1) * tile.rows;
  }

  void emitTask(Index batch, Index firstRow, Index column, Index width) {
    Panel panel = packed ? constantPanel(batch, column, width) : runTimePanel(batch, column, width);
    Epilogue corner = out.at(c.batch, batch).at(c.column, column);
    Index end = min(firstRow + blockRows, k.size(rows));
    auto emitRows = [&](Index row, Index height, int most) {
      Panel mine = panel;
      // A sequence may be only one tile long, so there every tile fetches all of the next panel.
      bool mayBeShort = c.taps.empty() && !rows.isConstant();
      int64_t tiles =
          mayBeShort ? 1 : ceilDiv(std::min(blockRows, rows.estimate()), int64_t{tile.rows});
      if (packed && width.is(tile.columns()) && (mayBeShort || tiles > 1))
        mine.prefetchNext(k, steps.constant() * tile.columns(),
                          mayBeShort ? 0 : (row - firstRow) / tile.rows, tiles);
      emitTile(corner, mine, batch, row, height,
               Tile(k, type, {most, tile.vectors, tile.lanes}, height, width), width);
    };
    if (exactDiv(rows, tile.rows) || (rows.isConstant() && !k.processor().small)) {
      k.tiles(firstRow, end, rows, tile.rows,
              [&](Index row, Index height) { emitRows(row, height, tile.rows); });
      return;
    }
    // A tile whose height is not known repeats its last row. A sequence may be short enough for
    // that to matter, so a matrix product ends with a half and a quarter tile.
    bool tapers = c.taps.empty() && !k.processor().small && tile.rows >= 4;
    int half = tapers ? tile.rows / 2 : 0, quarter = tapers ? tile.rows / 4 : 0;
    Index row = firstRow + ceilDiv(max(end - firstRow - half - quarter, 0), tile.rows) * tile.rows;
    k.loop(firstRow, row, tile.rows, [&](Index at) { emitRows(at, end - at, tile.rows); });
    if (!tapers)
      return;
    Condition needsHalf = quarter < end - row;
    k.when(needsHalf, [&] { emitRows(row, end - row, half); });
    row = row + select(needsHalf, half, 0);
    k.when(row < end, [&] { emitRows(row, end - row, quarter); });
  }

  void emitTile(const Epilogue& corner, const Panel& panel, Index batch, Index row, Index height,
                Tile sums, Index width) {
    std::vector<Index> numbers;
    std::vector<Contraction::Row> left;
    for (int r = 0; r < sums.rows(); ++r) {
      numbers.push_back(row + (r == 0 ? 0 : min(height - 1, r)));
      left.push_back(c.left(batch, numbers.back()));
    }
    sums = addTaps(sums, left, panel, {}, 0);
    for (int r = 0; r < sums.rows(); ++r) {
      Epilogue line = corner.at(c.rows, numbers[r]);
      for (int v = 0; v < sums.vectors(); ++v) {
        Lanes lanes = Lanes::part(tile.lanes, v, width);
        k.when(0 < lanes.count,
               [&] { line.at(c.column, v * tile.lanes).store(c.column, lanes, sums(r, v)); });
      }
    }
  }

  /// Loops over the axes of the taps that `tap` has not fixed. `position` is `tap` flattened.
  Tile addTaps(Tile sums, ArrayRef<Contraction::Row> left, const Panel& panel,
               const std::vector<Index>& tap, Index position) {
    if (tap.size() == c.taps.size()) {
      auto starts =
          llvm::map_to_vector(left, [&](const Contraction::Row& row) { return row(tap); });
      return multiplyInto(k, sums, starts, c.leftStride, depth,
                          panel.from(position * k.size(depth)));
    }
    int64_t count = c.taps[tap.size()];
    auto addTap = [&](Index at, Vectors values) {
      return addTaps(sums.with(std::move(values)), left, panel, join(tap, {at}),
                     position * count + at)
          .values;
    };
    if (tap.size() + 1 < c.taps.size() || k.processor().small ||
        !Size(kMaxUnrolledSteps).isAtLeast(depth * count))
      return sums.with(k.loop(0, count, 1, sums.values, addTap));
    for (int64_t at = 0; at < count; ++at)
      sums.values = addTap(at, sums.values);
    return sums;
  }

  Panel constantPanel(Index batch, Index column, Index width) const {
    int64_t stride = roundUp(width.constant(), int64_t{tile.lanes});
    Index start = batch * roundUp(columns.constant(), int64_t{tile.lanes}) + column;
    return {*packed + start * steps.constant(), stride, stride};
  }

  Panel runTimePanel(Index batch, Index column, Index width) {
    int64_t depthAxis = c.batch.size() + c.taps.size(), columnAxis = depthAxis + 1;
    View source = right.at(axesBetween(0, c.batch.size()), batch).at(columnAxis, column);
    // A copy pays only if the panel is used more than once, or cannot be loaded as vectors.
    if (c.taps.empty() && source.stride(columnAxis).is(1) && Size(tile.rows).isAtLeast(rows))
      return {source.pointer(), source.stride(depthAxis), width};

    int64_t stride = roundUp(width.known().value_or(tile.columns()), int64_t{tile.lanes});
    Pointer copy = k.scratch(type, steps * tile.columns());
    Axes tapAxes = axesBetween(c.batch.size(), depthAxis);
    auto copyRows = [&](Index tap, Index first, int count) {
      for (int v = 0; v * tile.lanes < stride; ++v) {
        View square = source.at(tapAxes, tap).at(depthAxis, first).at(columnAxis, v * tile.lanes);
        Vectors loaded =
            square.loadRows(depthAxis, count, columnAxis, Lanes::part(tile.lanes, v, width));
        for (int r = 0; r < count; ++r)
          (copy + (tap * k.size(depth) + first + r) * stride + v * tile.lanes).store(loaded[r]);
      }
    };
    int square =
        source.loadsTransposed(depthAxis, columnAxis) && depth.isConstant() ? tile.lanes : 1;
    k.loop(k.size(product(pick(source.layout.shape, tapAxes))), [&](Index tap) {
      k.tiles(depth, square,
              [&](Index first, Index count) { copyRows(tap, first, count.constant()); });
    });
    return {copy, stride, stride};
  }

  Kernel& k;
  const Contraction& c;
  const Epilogue& out;
  const DType type;
  const Size batches, rows, columns, depth, steps;
  const TileShape tile;
  const int64_t blockRows;
  std::optional<Pointer> packed;
  View right;
};

} // namespace

std::string scheduleContraction(Kernel& k, const Contraction& contraction, const Epilogue& out) {
  return product(out.shape()) == 0 ? "" : ContractionSchedule(k, contraction, out).emit();
}

} // namespace wherry
