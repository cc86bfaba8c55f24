#include "compiler/kernels/products/micro_kernel.h"

#include "compiler/emit/sums.h"

#include <bit>
#include <cstring>

namespace wherry {
namespace {

/// Each row may need an address register, and x86-64 has few.
constexpr int kMaxRows = 8;
constexpr int kMaxVectors = 8;
constexpr int kUnroll = 4;

int registersFor(const Processor& processor, const Dot& dot, int rows, int vectors) {
  int accumulators = rows * vectors;
  if (dot.squares)
    return accumulators + rows + 2 * vectors;
  if (dot.isNarrow() && dot.lanes == 1) {
    // Helium sums into the even scalar registers. Bytes in a word are first spread over two.
    if (processor.integers == Integers::Helium)
      return 2 * accumulators;
    return accumulators + (vectors + 1) * (dot.group == 4 ? 2 : 1) + (dot.group == 1);
  }
  if (processor.multiplyByLane)
    return accumulators + rows + std::min(vectors, 4);
  // A scalar core is in order, so the next step's operands are loaded while this one's are in use.
  if (processor.vectorBytes == 0 && !processor.small && processor.registers > 16)
    return accumulators + rows + vectors + 2;
  // A row of the right operand stays in registers, unless it is used only once.
  int right = rows == 1 ? 1 : vectors;
  // Beside it: the left operand's element or, where that is a scalar, a mask; and the product.
  bool fused =
      dot.isNarrow() && processor.integers == Integers::X86 ? false : processor.fusedMultiplyAdd;
  return accumulators + right + 1 + !fused;
}

/// Two multiply-adds and two loads a cycle, with a latency of four. Loads from the right operand
/// come from further away, so they count for a little more.
/// Scalar code is bound by the number of its instructions.
double cyclesOfTile(int64_t rows, int64_t vectors, int lanes) {
  if (rows == 0 || vectors == 0)
    return 0;
  if (lanes == 1)
    return rows * vectors + 1.25 * rows + vectors + 2;
  return std::max({rows * vectors / 2.0, (rows + vectors) / 2.0, 4.0}) + 0.04 * rows +
         0.15 * vectors;
}

} // namespace

double cyclesPerStep(const TileShape& tile, int64_t rows, int64_t columns) {
  int64_t vectors = ceilDiv(columns, int64_t{tile.lanes});
  int64_t wholeTiles = rows / tile.rows, wholePanels = vectors / tile.vectors;
  auto panel = [&](int64_t width) {
    return wholeTiles * cyclesOfTile(tile.rows, width, tile.lanes) +
           cyclesOfTile(rows % tile.rows, width, tile.lanes);
  };
  return wholePanels * panel(tile.vectors) + panel(vectors % tile.vectors);
}

std::vector<TileShape> rankTiles(const Kernel& k, const Dot& dot, int64_t rows, int64_t columns) {
  const Processor& processor = k.processor();
  // Four registers of sums make one of bytes.
  if (processor.integers == Integers::Hvx && dot.group > 1)
    return {{int(std::clamp<int64_t>(rows, 1, 4)),
             int(std::clamp<int64_t>(ceilDiv(columns, int64_t{dot.lanes}), 1, 4)), dot.lanes}};
  // Scalar sums are gathered into vectors for the epilogue, if there are vectors.
  int rowStep = dot.squares ? 2 : 1, vectorStep = dot.lanes == 1 ? k.lanes() : 1;
  rows = roundUp(rows, int64_t{rowStep});
  std::vector<TileShape> tiles{{rowStep, vectorStep, dot.lanes}};
  auto cost = [&](const TileShape& tile) {
    // Each ragged edge is another copy of the kernel.
    int edges = (rows % tile.rows != 0) + (columns % tile.columns() != 0);
    return cyclesPerStep(tile, rows, columns) * (1 + edges * (processor.small ? 0.25 : 0.002));
  };
  for (int r = rowStep; r <= std::min<int64_t>(rows, kMaxRows); r += rowStep) {
    for (int v = vectorStep;
         v <= std::min<int64_t>(ceilDiv(columns, int64_t{dot.lanes}), kMaxVectors);
         v += vectorStep) {
      if (registersFor(processor, dot, r, v) <= dot.registers)
        tiles.push_back({r, v, dot.lanes});
    }
  }
  llvm::stable_sort(tiles,
                    [&](const TileShape& a, const TileShape& b) { return cost(a) < cost(b); });
  return tiles;
}

TileShape chooseTile(const Kernel& k, const Dot& dot, int64_t rows, int64_t columns) {
  return k.choices().pick("tile", rankTiles(k, dot, rows, columns),
                          [](const TileShape& tile) { return tile.text(); });
}

Tile::Tile(Kernel& k, DType type, const TileShape& shape, Index rows, Index columns)
    : rows_(rows.known().value_or(shape.rows)) {
  int64_t vectors = ceilDiv(columns.known().value_or(shape.columns()), int64_t{shape.lanes});
  values.assign(rows_ * vectors, Vector::constant(k, type, shape.lanes, 0));
}

Tile Tile::with(Vectors others) const {
  Tile tile = *this;
  tile.values = std::move(others);
  return tile;
}

Panel Panel::from(Index row) const {
  Panel moved = *this;
  moved.data = data + row * stride;
  if (ahead)
    moved.ahead = *ahead + row * aheadStride;
  return moved;
}

void Panel::prefetchNext(const Kernel& k, int64_t elements, Index tile, int64_t tiles) {
  if (!k.processor().prefetch)
    return;
  aheadStride = ceilDiv(stride.constant(), tiles);
  ahead = data + elements + tile * (elements / stride.constant() * aheadStride);
}

void Panel::prefetchAhead(int rows) const {
  for (int64_t at = 0; ahead && at < rows * aheadStride; at += 64 / byteWidth(data.type()))
    (*ahead + at).prefetch();
}

Tile multiplyInto(Kernel& k, Tile tile, ArrayRef<Pointer> rows, Index stride, const Size& depth,
                  const Panel& right) {
  int lanes = tile.values[0].lanes();
  bool byLane = k.processor().multiplyByLane && stride.is(1) && lanes > 1;

  auto addSteps = [&](Index first, int steps, Vectors values) {
    Tile sums = tile.with(std::move(values));
    Panel panel = right.from(first);
    if (steps > 1)
      panel.prefetchAhead(steps);
    Vectors runs;
    for (const Pointer& row : byLane&& steps == lanes ? rows : ArrayRef<Pointer>())
      runs.push_back((row + first).load(lanes));
    for (int step = 0; step < steps; ++step) {
      Vectors w;
      for (int v = 0; v < sums.vectors(); ++v)
        w.push_back(
            (panel.from(step).data + v * lanes).load(Lanes::part(lanes, v, panel.readable)));
      for (int r = 0; r < sums.rows(); ++r) {
        Vector x = runs.empty() ? (rows[r] + (first + step) * stride).load() : runs[r].lane(step);
        x = x.broadcast(lanes);
        for (int v = 0; v < sums.vectors(); ++v)
          sums(r, v) = fma(x, w[v], sums(r, v));
      }
    }
    return sums.values;
  };

  int unroll = k.processor().small || lanes == 1 ? 1 : byLane ? lanes : kUnroll;
  Index whole = k.size(floorDiv(depth, unroll) * unroll), rest = k.size(depth) - whole;
  SumLength length{floorDiv(depth, unroll), unroll};
  Vectors sums = loopOfSums(k, 0, whole, unroll, length, tile.values, [&](Index at, Vectors sums) {
    return addSteps(at, unroll, std::move(sums));
  });
  if (rest.known())
    return tile.with(addSteps(whole, rest.constant(), sums));
  return tile.with(k.loop(whole, k.size(depth), 1, sums, [&](Index at, Vectors sums) {
    return addSteps(at, 1, std::move(sums));
  }));
}

void copyPanel(Kernel& k, const View& source, Index width, int lanes, const Pointer& to,
               int64_t stride) {
  int64_t columnAxis = std::ssize(source.layout.shape) - 1, depthAxis = columnAxis - 1;
  const Size& depth = source.layout.shape[depthAxis];
  int square = source.loadsTransposed(depthAxis, columnAxis) && depth.isConstant() ? lanes : 1;
  k.tiles(depth, square, [&](Index first, Index count) {
    for (int v = 0; v * lanes < stride; ++v) {
      Vectors loaded =
          source.at(depthAxis, first)
              .at(columnAxis, v * lanes)
              .loadRows(depthAxis, count.constant(), columnAxis, Lanes::part(lanes, v, width));
      for (auto [r, row] : llvm::enumerate(loaded))
        (to + (first + r) * stride + v * lanes).store(row);
    }
  });
}

Tensor packPanels(const Tensor& matrices, int64_t width, int64_t lanes) {
  int64_t batch = matrices.dims()[0], depth = matrices.dims()[1], columns = matrices.dims()[2];
  int64_t bytes = byteWidth(matrices.type());
  Tensor packed(matrices.type(), {batch, depth * roundUp(columns, lanes)});
  char* to = packed.data<char>();
  for (int64_t matrix = 0; matrix < batch; ++matrix) {
    for (int64_t column = 0; column < columns; column += width) {
      int64_t count = std::min(width, columns - column);
      for (int64_t row = 0; row < depth; ++row, to += roundUp(count, lanes) * bytes)
        std::memcpy(to, matrices.data<char>() + ((matrix * depth + row) * columns + column) * bytes,
                    count * bytes);
    }
  }
  return packed;
}

} // namespace wherry
