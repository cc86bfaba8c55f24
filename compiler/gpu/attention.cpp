// softmax(maps(Q K)) V with no score in memory. An invocation keeps its queries and their results
// in registers and walks the keys once, rescaling what it has summed whenever it meets a larger
// score.
#include "base/error.h"
#include "compiler/emit/approximate.h"
#include "compiler/gpu/schedules.h"
#include "compiler/gpu/tiling.h"

#include <cfloat>

namespace wherry::gpu {

using namespace graph;

namespace {

/// Of a head. A query and a result of more would not stay in registers.
constexpr int64_t kMostDepth = 64;

bool isHead(const Size& depth) {
  return depth.isConstant() && depth.constant() > 0 && depth.constant() <= kMostDepth &&
         depth.constant() % 4 == 0;
}

} // namespace

bool suitsAttention(Attention attention) {
  Shape scores = shapeOf(attention.scores()), results = shapeOf(attention.mix);
  return isHead(shapeOf(attention.queries()).back()) && isHead(results.back()) &&
         std::equal(scores.begin(), scores.end() - 1, results.begin());
}

std::string scheduleAttention(Kernel& k, Attention attention) {
  MatMulOp compare = attention.compare, mix = attention.mix;
  Operand q = k.operand(compare.getLeft()), keys = asFactor(k.operand(compare.getRight())),
          values = asFactor(k.operand(mix.getRight()));
  Shape grid = shapeOf(mix);
  int64_t rowAxis = rankOf(mix) - 2, last = rowAxis + 1;
  int64_t depth = sizeOf(compare.getLeft(), last).constant(), vectors = grid[last].constant() / 4;
  Size queries = grid[rowAxis], length = sizeOf(compare, last);
  int64_t rows = chooseQueries(k, queries);
  grid[rowAxis] = ceilDiv(queries, Size(rows));
  grid[last] = 1;

  k.forEachPoint(grid, axesBetween(0, last + 1), last, 1, [&](const Point& head) {
    auto at = [&](Index row, Index column, int64_t axis, int lanes) {
      Point point{head.at, axis, lanes};
      point.at[rowAxis] = row;
      point.at[last] = column;
      return point;
    };
    auto query = [&](Index row) { return head.at[rowAxis] * rows + row; };
    auto clamped = [&](int64_t row) { return min(query(row), k.size(queries) - 1); };
    Vector zero = Vector::constant(k, DType::F32, 1, 0);
    // For each query: the largest score, the sum of the weights, and the weighted values.
    Vectors held, initial;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t first = 0; first < depth; first += 4)
        held.push_back(k.load(q, at(clamped(row), first, last, 4)));
      llvm::append_values(initial, zero.like(-FLT_MAX), zero);
      initial.insert(initial.end(), vectors, zero.broadcast(4));
    }
    Vectors sums = k.loop(0, k.size(length), 1, initial, [&](Index key, Vectors state) {
      for (int64_t row = 0; row < rows; ++row) {
        Vector dot = zero.broadcast(4);
        for (int64_t first = 0; first < depth; first += 4)
          dot = fma(held[(row * depth + first) / 4], k.load(keys, at(first, key, rowAxis, 4)), dot);
        Vector score = k.evaluate(partsOf(k.layer()).front(), at(clamped(row), key, last, 1),
                                  (dot.lane(0) + dot.lane(1)) + (dot.lane(2) + dot.lane(3)));
        Vector* own = &state[row * (vectors + 2)];
        Vector largest = max(own[0], score);
        Vector fade = expFlushed(own[0] - largest), weight = expFlushed(score - largest);
        own[0] = largest;
        own[1] = fma(own[1], fade, weight);
        for (int64_t vector = 0; vector < vectors; ++vector)
          own[2 + vector] = fma(weight.broadcast(4), k.load(values, at(key, vector * 4, last, 4)),
                                own[2 + vector] * fade.broadcast(4));
      }
      return state;
    });
    forEachRow(k, sums, vectors + 2, [&](Index row, ArrayRef<Vector> own) {
      Vector scale = select(0 < k.size(length), zero.like(1) / own[1], zero).broadcast(4);
      k.when(query(row) < k.size(queries), [&] {
        forEachRow(k, own.drop_front(2).vec(), 1, [&](Index vector, ArrayRef<Vector> sum) {
          k.store(at(query(row), vector * 4, last, 4), sum[0] * scale);
        });
      });
    });
  });
  k.spend(length + rows * (vectors + 1), length * rows * (depth + 8 * vectors + 32));
  return format("attention {}", rows);
}

} // namespace wherry::gpu
