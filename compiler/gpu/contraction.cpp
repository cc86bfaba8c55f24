// Each invocation keeps a tile of the result in registers, and adds outer products to it. A group's
// tiles make a block, whose invocations read the same rows and columns at the same time. On a phone
// the cache shares those among them. On a card they are staged in shared memory.
//
// Constant weights are packed as [batch, block of columns, tap, depth, column], so a group reads
// them from front to back.
#include "compiler/gpu/contraction.h"

#include "base/error.h"
#include "compiler/gpu/tiling.h"
#include "compiler/memory/arena.h"
#include "compiler/memory/place.h"

#include <cstring>

namespace wherry::gpu {

using namespace graph;

namespace {

/// A float16 model computes in float32, but its weights need not take twice the memory.
Tensor inHalvesIfExact(const Tensor& weights) {
  Tensor half(DType::F16, {});
  auto fits = [&](float weight) {
    half.setDouble(0, weight);
    return half.getDouble(0) == weight;
  };
  bool exact = weights.type() == DType::F32 &&
               llvm::all_of(std::span(weights.data<float>(), weights.count()), fits);
  return exact ? weights.converted(DType::F16) : weights;
}

class Product {
public:
  Product(Kernel& k, const Contraction& c)
      : k_(k), c_(c), t_(chooseTiling(k, c)), left_(asFactor(k.operand(c.left))),
        packed_(constantOf(c.right) && c.batches.isConstant()),
        right_(c.blocks ? Operand() : asFactor(packed_ ? k.constant(pack()) : k.operand(c.right))) {
  }

  std::string emit() {
    // One invocation alone gains nothing on the CPU, which takes a sum of any length.
    if (!upperBound(c_.depth) && c_.batches == 1 && Size(t_.rows).isAtLeast(c_.rows) &&
        Size(t_.columns()).isAtLeast(c_.columns))
      throw Unsupported{"one invocation would take too long"};
    Shape grid{c_.batches, ceilDiv(c_.columns, Size(t_.blockColumns())),
               ceilDiv(c_.rows, Size(t_.blockRows()))};
    Indices block = k_.unflatten(grid, k_.group(product(grid), t_.down * t_.across));
    batch_ = block[0];
    columnBlock_ = block[1];
    blockRow_ = block[2] * t_.blockRows();
    tileRow_ = k_.local() / t_.across * t_.rows;
    tileColumn_ = k_.local() % t_.across * t_.columns();
    Vectors zeros(t_.rows * t_.vectors, Vector::constant(k_, c_.type, t_.lanes, 0));
    if (t_.staged) {
      finish(sumStaged(zeros));
    } else {
      Condition needed =
          (blockRow_ + tileRow_ < k_.size(c_.rows)) & (columnOf(tileColumn_) < k_.size(c_.columns));
      k_.when(needed, [&] { finish(sumDirect(zeros)); });
    }
    return format("{}x{} in {}x{}{}", t_.rows, t_.columns(), t_.blockRows(), t_.blockColumns(),
                  t_.staged ? " shared" : "");
  }

private:
  Tensor pack() const {
    Tensor weights = inHalvesIfExact(*constantOf(c_.right));
    Dims strides = rowMajorStrides(weights.dims());
    int64_t columns = c_.columns.constant(), depth = weights.dims()[c_.rightDepthAxis],
            width = t_.blockColumns(), bytes = byteWidth(weights.type());
    Tensor packed(weights.type(),
                  {c_.batches.constant(), ceilDiv(columns, width), c_.taps, depth, width});
    for (int64_t batch = 0; batch < c_.batches.constant(); ++batch) {
      for (int64_t tap = 0; tap < c_.taps; ++tap) {
        int64_t start = 0;
        for (auto [index, stride] : llvm::zip(c_.panel(batch, tap), strides))
          start += index.constant() * stride;
        for (int64_t column = 0; column < columns; ++column) {
          int64_t block = batch * ceilDiv(columns, width) + column / width;
          std::byte* to = packed.data<std::byte>() +
                          ((block * c_.taps + tap) * depth * width + column % width) * bytes;
          const std::byte* from =
              weights.data<std::byte>() + (start + column * strides[c_.rightColumnAxis]) * bytes;
          for (int64_t at = 0; at < depth; ++at)
            std::memcpy(to + at * width * bytes, from + at * strides[c_.rightDepthAxis] * bytes,
                        bytes);
        }
      }
    }
    return packed;
  }

  Index columnOf(Index inBlock) const { return columnBlock_ * t_.blockColumns() + inBlock; }

  /// Rows beyond the last read that one, and are never stored.
  std::function<Run(Index)> rowAt(Index inBlock) {
    Index row = blockRow_ + inBlock;
    bool exact = exactDiv(c_.rows, t_.staged ? t_.blockRows() : t_.rows).has_value();
    return c_.row(batch_, exact ? row : min(row, k_.size(c_.rows) - 1));
  }

  /// A run that is absent is read from the start of the tensor, and then replaced.
  Run safe(const Run& run) {
    return {select(run.present, run.offset, k_.size(left_.start)), run.present};
  }

  Vector loadLeft(const Run& run, Index depth, int lanes) {
    Index at = run.offset + depth * k_.size(left_.strides[c_.leftDepthAxis]);
    Vector value = k_.load(left_, at, c_.leftDepthAxis, lanes).convert(c_.type);
    return select(run.present, value, value.like(c_.fill));
  }

  Index panelAt(Index tap) {
    if (c_.blocks)
      return 0;
    if (!packed_)
      return k_.offset(right_, c_.panel(batch_, tap));
    Index block = batch_ * k_.size(ceilDiv(c_.columns, Size(t_.blockColumns()))) + columnBlock_;
    return (block * c_.taps + tap) * k_.size(sizeOf(c_.right, c_.rightDepthAxis)) *
           t_.blockColumns();
  }

  /// `first` is a multiple of `steps`, which only the reader of blocks gains from knowing.
  DepthStep stepOf(Index first, int64_t steps, int64_t step) const {
    return c_.blocks ? DepthStep{first / steps, steps, step} : DepthStep{first + step};
  }

  Vector loadRight(Index panel, const DepthStep& step, Index inBlock) {
    Index column = columnOf(inBlock), columns = k_.size(c_.columns), depth = step.index();
    if (c_.blocks) {
      Index last = (c_.columns.constant() - 1) / t_.lanes * t_.lanes;
      return c_.blocks->element(c_.blocks->columnsAt(min(column, last), t_.lanes), step);
    }
    if (packed_)
      return k_.load(right_, panel + depth * t_.blockColumns() + inBlock, 0, t_.lanes)
          .convert(c_.type);
    Index row = panel + depth * k_.size(right_.strides[c_.rightDepthAxis]);
    Index stride = k_.size(right_.strides[c_.rightColumnAxis]);
    if (exactDiv(c_.columns, t_.lanes))
      return k_
          .load(right_, row + min(column, columns - t_.lanes) * stride, c_.rightColumnAxis,
                t_.lanes)
          .convert(c_.type);
    Vectors scalars;
    for (int lane = 0; lane < t_.lanes; ++lane)
      scalars.push_back(k_.load(right_, row + min(column + lane, columns - 1) * stride));
    return Vector::assemble(scalars).convert(c_.type);
  }

  /// Adds the products of `steps` of the depth. `left` is by row and step, `right` by step and
  /// vector.
  Vectors accumulate(Vectors tile, int64_t steps, function_ref<Vector(int64_t, int)> left,
                     function_ref<Vector(int64_t, int64_t)> right) const {
    for (int step = 0; step < steps; ++step) {
      Vectors weights;
      for (int64_t vector = 0; vector < t_.vectors; ++vector)
        weights.push_back(right(step, vector));
      for (int64_t row = 0; row < t_.rows; ++row) {
        Vector factor = left(row, step).broadcast(t_.lanes);
        for (int64_t vector = 0; vector < t_.vectors; ++vector)
          tile[row * t_.vectors + vector] =
              fma(factor, weights[vector], tile[row * t_.vectors + vector]);
      }
    }
    return tile;
  }

  Vectors sumDirect(const Vectors& zeros) {
    // A CPU's multiply-add takes a scalar straight from memory.
    bool wide =
        exactDiv(c_.depth, 4) && k_.isContiguous(left_, c_.leftDepthAxis) &&
        (c_.blocks || !k_.gpu().software || k_.gpu().loadsAreSlow() || left_.type == DType::F16);
    int64_t steps = wide ? 4 : 1;
    std::vector<std::function<Run(Index)>> rows;
    rows.reserve(t_.rows);
    for (int64_t row = 0; row < t_.rows; ++row)
      rows.push_back(rowAt(tileRow_ + row));
    spend(steps);
    return k_.sum(0, c_.taps, 1, zeros, [&](Index tap, const Vectors& before) {
      auto runs = llvm::map_to_vector(rows, [&](const auto& row) { return safe(row(tap)); });
      Index panel = panelAt(tap);
      return k_.sum(0, c_.depth, steps, before, [&](Index depth, Vectors tile) {
        return accumulate(
            std::move(tile), steps,
            [&](int64_t row, int step) { return loadLeft(runs[row], depth, steps).lane(step); },
            [&](int64_t step, int64_t vector) {
              return loadRight(panel, stepOf(depth, steps, step), tileColumn_ + vector * t_.lanes);
            });
      });
    });
  }

  /// Has the group's invocations fill a shared array between them.
  void stage(int array, int64_t count, function_ref<Vector(int64_t turn, Index slot)> load) {
    int64_t groupSize = t_.down * t_.across;
    for (int64_t turn = 0; turn * groupSize < count; ++turn) {
      Index slot = k_.local() + turn * groupSize;
      k_.when((turn + 1) * groupSize <= count ? true : slot < count,
              [&] { k_.storeShared(array, slot, load(turn, slot)); });
    }
  }

  Vectors sumStaged(const Vectors& zeros) {
    int64_t quads = t_.staged / 4, vectors = t_.blockColumns() / 4;
    int left = k_.shared(zeros[0], t_.blockRows() * quads),
        right = k_.shared(zeros[0], t_.staged * vectors);
    std::vector<std::function<Run(Index)>> rows;
    for (int64_t slot = 0; slot < t_.blockRows() * quads; slot += t_.down * t_.across)
      rows.push_back(rowAt((k_.local() + slot) / quads));
    auto multiply = [&](Index quad, Vectors tile) {
      auto factors = llvm::map_to_vector(llvm::seq(t_.rows), [&](int64_t row) {
        return k_.loadShared(left, (tileRow_ + row) * quads + quad);
      });
      return accumulate(
          std::move(tile), 4, [&](int64_t row, int step) { return factors[row].lane(step); },
          [&](int64_t step, int64_t vector) {
            return k_.loadShared(right, (quad * 4 + step) * vectors + tileColumn_ / 4 + vector);
          });
    };
    spend(2);
    return k_.sum(0, c_.taps, 1, zeros, [&](Index tap, const Vectors& before) {
      auto runs = llvm::map_to_vector(rows, [&](const auto& row) { return safe(row(tap)); });
      Index panel = panelAt(tap);
      return k_.sum(0, c_.depth, t_.staged, before, [&](Index depth, Vectors tile) {
        stage(left, t_.blockRows() * quads, [&](int64_t turn, Index slot) {
          return loadLeft(runs[turn], depth + slot % quads * 4, 4);
        });
        stage(right, t_.staged * vectors, [&](int64_t, Index slot) {
          return loadRight(panel, {depth + slot / vectors}, slot % vectors * 4);
        });
        k_.barrier();
        tile = k_.loop(0, quads, 1, tile, multiply);
        k_.barrier();
        return tile;
      });
    });
  }

  void spend(int64_t depthInRound) {
    k_.spend((floorDiv(c_.depth, depthInRound) + 2) * c_.taps + t_.rows * t_.columns(),
             c_.depth * c_.taps * t_.rows * t_.columns());
  }

  /// Stores the tile in the widest pieces that never straddle the last column.
  void finish(const Vectors& tile) {
    int lanes = k_.lanesFor(c_.columns) == 1 ? 1 : t_.lanes;
    while (lanes > 4 && !exactDiv(c_.columns, lanes))
      lanes /= 2;
    forEachRow(k_, tile, t_.vectors, [&](Index inTile, ArrayRef<Vector> values) {
      Index row = blockRow_ + tileRow_ + inTile;
      auto [at, exists] = c_.place(batch_, row);
      Vectors pieces;
      for (Vector value : values)
        for (int first = 0; first < t_.lanes; first += lanes)
          pieces.push_back(lanes == t_.lanes
                               ? value
                               : pickLanes(value, value, axesBetween(first, first + lanes)));
      k_.when(exists & (row < k_.size(c_.rows)), [&] {
        forEachRow(k_, pieces, 1, [&](Index piece, ArrayRef<Vector> value) {
          Index column = columnOf(tileColumn_ + piece * lanes);
          Point point{at, c_.columnAxis, lanes};
          point.at[c_.columnAxis] = point.at[c_.columnAxis] + column;
          k_.when(column < k_.size(c_.columns), [&] { k_.store(point, value[0]); });
        });
      });
    });
  }

  Kernel& k_;
  const Contraction& c_;
  Tiling t_;
  Operand left_;
  bool packed_;
  Operand right_;
  Index batch_, columnBlock_, blockRow_;
  /// Where this invocation's tile is in the block.
  Index tileRow_, tileColumn_;
};

} // namespace

void forEachRow(Kernel& k, const Vectors& tile, int64_t width,
                function_ref<void(Index, ArrayRef<Vector>)> body) {
  k.loop(0, tile.size() / width, 1, tile, [&](Index row, Vectors rest) {
    body(row, ArrayRef(rest).take_front(width));
    std::copy(rest.begin() + width, rest.end(), rest.begin());
    return rest;
  });
}

std::string scheduleContraction(Kernel& k, const Contraction& contraction) {
  return Product(k, contraction).emit();
}

} // namespace wherry::gpu
