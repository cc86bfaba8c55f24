// A task packs one head's keys and values, and then answers its queries a block at a time. A
// block's scores stay in cache from the first product, through the softmax, to the second.
#include "compiler/emit/approximate.h"
#include "compiler/kernels/fold.h"
#include "compiler/kernels/products/micro_kernel.h"
#include "compiler/kernels/schedules.h"

namespace wherry {

using namespace graph;

namespace {

/// With fewer, packing the keys and values is most of the work, and the scores are small anyway.
constexpr int64_t kLeastQueries = 16;
constexpr int64_t kSoftmaxCycles = 12;

class AttentionSchedule {
public:
  AttentionSchedule(Kernel& k, Attention parts, LayerOp layer)
      : k(k), rowAxis(rankOf(layer) - 2), last(rowAxis + 1), headAxes(axesBetween(0, rowAxis)),
        heads(product(pick(shapeOf(layer), headAxes))), rows(sizeOf(layer, rowAxis)),
        depth(sizeOf(parts.queries(), last)), length(sizeOf(parts.compare, last)),
        width(sizeOf(layer, last)), mixTile(chooseTile(k, rows.estimate(), width.estimate())),
        scoreTile(chooseScoreTile()),
        blockRows(mixTile.rows * k.choices().pick("block", {4, 8, 2, 1})),
        // The odd vector keeps rows out of each other's cache sets.
        scoreStride(roundUp(length, Size(2 * k.lanes())) + k.lanes()),
        queries(byHead(parts.queries(), layer)), keys(byHead(parts.keys(), layer)),
        values(byHead(parts.values(), layer)),
        toScores(k, layer, partsOf(layer).front(), {&k, {}, rowOf(parts.scores())}), out(k, layer) {
  }

  std::string emit() {
    // A head is shared among threads only where there are too few to go round.
    Index blocks = k.size(ceilDiv(rows, blockRows));
    Index shares = max(min(ceilDiv((k.threads() - 1) * 6, max(k.size(heads), 1)), blocks), 1);
    int64_t queryCount = heads.estimate() * rows.estimate();
    double cycles = depth.estimate() * cyclesPerStep(scoreTile, queryCount, length.estimate()) +
                    length.estimate() * cyclesPerStep(mixTile, queryCount, width.estimate()) +
                    double(queryCount) * length.estimate() / k.lanes() * kSoftmaxCycles;
    k.parallel(k.size(heads) * shares, cycles, [&](Index task) {
      head = task / shares;
      claimScratch();
      pack(keys, scoreTile, packedKeys);
      pack(values, mixTile, packedValues);
      Index share = task % shares;
      k.loop(blocks * share / shares, blocks * (share + 1) / shares, 1, [&](Index block) {
        first = block * blockRows;
        count = min(k.size(rows) - first, blockRows);
        emitScores();
        k.loop(count, [&](Index row) { emitPowers(row); });
        emitResults();
      });
    });
    return "attention " + mixTile.text();
  }

private:
  View byHead(Value operand, LayerOp layer) const {
    Layout layout = Kernel::layoutOf(operand);
    std::copy_n(shapeOf(layer).begin(), rowAxis, layout.shape.begin());
    return k.view(operand, layout);
  }

  /// Every row of a tensor at one address.
  Layout rowOf(Value tensor) const { return {shapeOf(tensor), join(Shape(last, 0), {1})}; }

  TileShape chooseScoreTile() const {
    for (TileShape tile : rankTiles(k, plainDot(k, DType::F32), rows.estimate(), length.estimate()))
      if (tile.rows == mixTile.rows)
        return tile;
    return mixTile;
  }

  void claimScratch() {
    Size keyCount = depth * roundUp(length, Size(scoreTile.columns())),
         valueCount = length * roundUp(width, Size(mixTile.columns())),
         scoreCount = scoreStride * blockRows;
    packedKeys = k.scratch(DType::F32, keyCount + valueCount + scoreCount + blockRows);
    packedValues = packedKeys + k.size(keyCount);
    scores = packedValues + k.size(valueCount);
    scales = scores + k.size(scoreCount);
  }

  static int64_t strideOf(const TileShape& tile, Index columns) {
    return roundUp(columns.known().value_or(tile.columns()), int64_t{tile.lanes});
  }

  void pack(const View& matrix, const TileShape& tile, const Pointer& to) {
    const Shape& shape = matrix.layout.shape;
    k.tiles(shape[last], tile.columns(), [&](Index column, Index columns) {
      copyPanel(k, matrix.at(headAxes, head).at(last, column), columns, tile.lanes,
                to + column * k.size(shape[rowAxis]), strideOf(tile, columns));
    });
  }

  struct Product {
    TileShape tile;
    Pointer packed;
    Size depth, columns;
    Index leftStride;
  };

  /// The block's rows by a packed matrix. The last tile repeats its last row.
  void multiply(const Product& p, function_ref<Pointer(Index row)> left,
                function_ref<void(Index row, Index column, Lanes, Vector)> finish) {
    k.tiles(p.columns, p.tile.columns(), [&](Index column, Index columns) {
      int64_t stride = strideOf(p.tile, columns);
      Panel panel{p.packed + column * k.size(p.depth), stride, stride};
      k.loop(0, count, p.tile.rows, [&](Index row) {
        Tile sums(k, DType::F32, p.tile, p.tile.rows, columns);
        std::vector<Pointer> starts(sums.rows());
        for (int r = 0; r < sums.rows(); ++r)
          starts[r] = left(min(row + r, count - 1));
        sums = multiplyInto(k, sums, starts, p.leftStride, p.depth, panel);
        for (int r = 0; r < sums.rows(); ++r)
          k.when(r == 0 ? Condition(true) : row + r < count, [&] {
            for (int v = 0; v < sums.vectors(); ++v) {
              Lanes lanes = Lanes::part(p.tile.lanes, v, columns);
              k.when(0 < lanes.count,
                     [&] { finish(row + r, column + v * p.tile.lanes, lanes, sums(r, v)); });
            }
          });
      });
    });
  }

  Pointer scoresOf(Index row) const { return scores + row * k.size(scoreStride); }

  void emitScores() {
    View block = queries.at(headAxes, head).at(rowAxis, first);
    Epilogue corner = toScores.at(headAxes, head).at(rowAxis, first);
    multiply(
        {scoreTile, packedKeys, depth, length, queries.stride(last)},
        [&](Index row) { return block.at(rowAxis, row).pointer(); },
        [&](Index row, Index column, Lanes lanes, Vector sums) {
          corner.at(rowAxis, row).into(scoresOf(row)).at(last, column).store(last, lanes, sums);
        });
  }

  /// Dividing by the sum is left to the results, which are fewer.
  void emitPowers(Index row) {
    Pointer line = scoresOf(row);
    auto load = [&](Index at, Lanes lanes) { return (line + at).load(lanes); };
    Vector largest = foldRow(k, Fn::Max, DType::F32, length, load).broadcast(k.lanes());
    Vector sum = foldRow(k, Fn::Add, DType::F32, length, [&](Index at, Lanes lanes) {
      Vector power = expFlushed(load(at, lanes) - largest);
      (line + at).store(power);
      return power;
    });
    (scales + row).store(select(0 < k.size(length), sum.like(1) / sum, sum));
  }

  void emitResults() {
    Epilogue corner = out.at(headAxes, head).at(rowAxis, first);
    multiply(
        {mixTile, packedValues, length, width, 1}, [&](Index row) { return scoresOf(row); },
        [&](Index row, Index column, Lanes lanes, Vector sums) {
          Vector scale = (scales + row).load().broadcast(lanes.width);
          corner.at(rowAxis, row).at(last, column).store(last, lanes, sums * scale);
        });
  }

  Kernel& k;
  const int64_t rowAxis, last;
  const Axes headAxes;
  const Size heads, rows, depth, length, width;
  const TileShape mixTile, scoreTile;
  const int64_t blockRows;
  const Size scoreStride;
  const View queries, keys, values;
  const Epilogue toScores, out;
  Pointer packedKeys, packedValues, scores, scales;
  Index head, first, count; ///< Of the task, and of its block of queries.
};

} // namespace

bool suitsAttention(LayerOp layer) {
  std::optional<Attention> parts = Attention::of(layer);
  if (!parts)
    return false;
  Shape scores = shapeOf(parts->scores()), results = shapeOf(layer);
  auto isSingle = [](Value x) { return dtypeOf(x) == DType::F32; };
  return llvm::all_of(
             ArrayRef<Value>{parts->queries(), parts->keys(), parts->scores(), parts->values()},
             isSingle) &&
         !isLate(scores) && !isLate(results) &&
         std::equal(scores.begin(), scores.end() - 1, results.begin()) &&
         scores.end()[-2].estimate() >= kLeastQueries;
}

std::string scheduleAttention(Kernel& k, Attention parts, LayerOp layer) {
  return AttentionSchedule(k, parts, layer).emit();
}

} // namespace wherry
