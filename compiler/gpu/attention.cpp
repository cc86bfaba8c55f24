// Attention with no score in memory. The keys are walked once, and what has been summed is rescaled
// whenever a larger score is met.
//
// Where there are many queries and a head is small, an invocation keeps its queries and their
// results in registers. Otherwise a workgroup shares up to four queries, and takes the keys a block
// at a time: each invocation scores one key, and then sums some columns of some of the values.
#include "base/error.h"
#include "compiler/emit/approximate.h"
#include "compiler/emit/sums.h"
#include "compiler/gpu/schedules.h"
#include "compiler/gpu/tiling.h"
#include "compiler/memory/arena.h"

#include <bit>
#include <cfloat>
#include <cmath>
#include <numeric>

namespace wherry::gpu {

using namespace graph;

namespace {

/// Of a head. A query and a result of more would not stay in registers.
constexpr int64_t kMostDepth = 64;
/// With fewer, an invocation for each query would leave the device idle.
constexpr int64_t kManyQueries = 16;
/// Of a loop, since a software driver counts its rounds.
constexpr int64_t kUnroll = 8;

bool isHead(const Size& depth) {
  return depth.isConstant() && depth.constant() > 0 && depth.constant() <= kMostDepth &&
         depth.constant() % 4 == 0;
}

/// The operands of the primitive, or of three merged layers. A query is a position in the result.
class Heads {
public:
  explicit Heads(Kernel& k)
      : shape(shapeOf(k.layer())), last(std::ssize(shape) - 1), rowAxis(last - 1), k_(k),
        op_(dyn_cast<AttentionOp>(k.layer().getAnchor())) {
    std::optional<Attention> parts = Attention::of(k.layer());
    Value queries = parts ? parts->queries() : op_.getQueries();
    depth = sizeOf(queries, last);
    length = parts ? sizeOf(parts->compare, last) : sizeOf(op_.getKeys(), rowAxis);
    group = parts ? 1 : floorDiv(shape[1], sizeOf(op_.getKeys(), 1));
    queries_ = k.operand(queries);
    keys_ = asFactor(k.operand(parts ? parts->keys() : op_.getKeys()));
    values_ = asFactor(k.operand(parts ? parts->values() : op_.getValues()));
    if (parts)
      std::swap(keys_.strides[rowAxis], keys_.strides[last]);
  }

  Point at(Indices query, Index column, int lanes) const {
    query[last] = column;
    return {query, last, lanes};
  }
  Vector query(const Indices& query, Index column, int lanes) const {
    return k_.load(queries_, at(query, column, lanes));
  }
  Vector key(const Indices& query, Index key, Index column, int lanes) const {
    return k_.load(keys_, at(served(query, key), column, lanes));
  }
  Vector value(const Indices& query, Index key, Index column, int lanes) const {
    return k_.load(values_, at(served(query, key), column, lanes));
  }

  /// The keys that a query sees, and the least range that holds those of several.
  std::pair<Index, Index> seenBy(ArrayRef<Indices> queries) {
    Index all = k_.size(length), first = all, end = 0;
    if (!isLimited())
      return {0, all};
    for (const Indices& query : queries) {
      Index from = max(read(op_.getFirst(), query).toIndex(), 0),
            to = min(read(op_.getEnd(), query).toIndex(), all);
      first = select(from < to, min(first, from), first);
      end = select(from < to, max(end, to), end);
    }
    return {min(first, end), end};
  }

  /// Given the products of a query and a key, lane by lane.
  Vector score(const Indices& query, Index key, Vector products) {
    Vector sum = products.lanes() == 1
                     ? products
                     : products.lane(0) + products.lane(1) + (products.lane(2) + products.lane(3));
    if (!op_)
      return k_.evaluate(partsOf(k_.layer()).front(), at(query, key, 1), sum);
    double scale = op_.getScale().convertToDouble(), cap = op_.getCap().convertToDouble();
    sum = cap > 0 ? tanh(sum * (scale / cap)) * cap : sum * scale;
    if (scalarOf(op_.getBias()) != 0)
      sum = sum + read(op_.getBias(), query, key);
    if (!isLimited())
      return sum;
    Condition seen = !(key < read(op_.getFirst(), query).toIndex()) &
                     (key < read(op_.getEnd(), query).toIndex());
    return select(seen, sum, sum.like(-INFINITY));
  }

  /// What a query's weighted values must be multiplied by.
  Vector scaleOf(const Indices& query, Vector largest, Vector sum) {
    Vector fade = sum.like(1);
    if (!op_)
      return select(0 < k_.size(length), fade / sum, sum.like(0));
    if (scalarOf(op_.getSinks()) != -INFINITY) {
      Vector sink = read(op_.getSinks(), query), top = max(largest, sink);
      fade = expFlushed(largest - top);
      sum = fma(sum, fade, expFlushed(sink - top));
    }
    return select(equal(sum, sum.like(0)), sum, fade / sum);
  }

  const Shape shape;
  const int64_t last, rowAxis;
  /// So many adjacent heads share their keys.
  Size depth, length, group;

private:
  bool isLimited() {
    return op_ && (scalarOf(op_.getFirst()) != 0 || scalarOf(op_.getEnd()) != INT32_MAX);
  }

  Indices served(Indices query, Index key) const {
    if (op_)
      query[1] = query[1] / k_.size(group);
    query[rowAxis] = key;
    return query;
  }

  Vector read(Value x, const Indices& query, Index key = 0) const {
    return scalarOf(x) ? Vector::constant(k_, dtypeOf(x), 1, *scalarOf(x))
                       : k_.load(k_.operand(x), at(query, key, 1));
  }

  Kernel& k_;
  AttentionOp op_;
  Operand queries_, keys_, values_;
};

/// A query's largest score, the sum of its weights, and its weighted values take in those of more
/// keys.
void absorb(llvm::MutableArrayRef<Vector> total, ArrayRef<Vector> more) {
  Vector largest = max(total[0], more[0]);
  Vector fade = expFlushed(total[0] - largest), weight = expFlushed(more[0] - largest);
  total[0] = largest;
  for (auto [sum, term] : llvm::zip(total.drop_front(), more.drop_front()))
    sum = fma(weight.broadcast(sum.lanes()), term, sum * fade.broadcast(sum.lanes()));
}

std::string attendInRegisters(Kernel& k, Heads& heads) {
  Shape grid = heads.shape;
  int64_t depth = heads.depth.constant(), vectors = grid.back().constant() / 4, each = vectors + 2;
  Size count = grid[heads.rowAxis];
  int64_t rows = chooseQueries(k, count);
  grid[heads.rowAxis] = ceilDiv(count, Size(rows));
  grid.back() = 1;

  k.forEachPoint(grid, axesBetween(0, grid.size()), heads.last, 1, [&](const Point& point) {
    auto numberOf = [&](Index row) { return point.at[heads.rowAxis] * rows + row; };
    auto queryOf = [&](Index row) {
      Indices query = point.at;
      query[heads.rowAxis] = min(numberOf(row), k.size(count) - 1);
      return query;
    };
    Vector zero = Vector::constant(k, DType::F32, 1, 0);
    std::vector<Indices> queries;
    Vectors held, initial;
    for (int64_t row = 0; row < rows; ++row) {
      queries.push_back(queryOf(row));
      for (int64_t first = 0; first < depth; first += 4)
        held.push_back(heads.query(queries[row], first, 4));
      llvm::append_values(initial, zero.like(-FLT_MAX), zero);
      initial.insert(initial.end(), vectors, zero.broadcast(4));
    }
    auto walk = [&](Index begin, Index end) {
      return k.loop(begin, end, 1, initial, [&](Index key, Vectors state) {
        for (int64_t row = 0; row < rows; ++row) {
          Vector dot = zero.broadcast(4);
          for (int64_t first = 0; first < depth; first += 4)
            dot = fma(held[(row * depth + first) / 4], heads.key(point.at, key, first, 4), dot);
          Vectors one{heads.score(queries[row], key, dot), zero.like(1)};
          for (int64_t vector = 0; vector < vectors; ++vector)
            one.push_back(heads.value(point.at, key, vector * 4, 4));
          absorb({&state[row * each], size_t(each)}, one);
        }
        return state;
      });
    };
    auto [first, end] = heads.seenBy(queries);
    auto addBlock = [&](Index at, Vectors totals) {
      Vectors block = walk(at, min(at + kTermsInBlock / 4, end));
      for (int64_t row = 0; row < rows; ++row)
        absorb({&totals[row * each], size_t(each)}, ArrayRef(block).slice(row * each, each));
      return totals;
    };
    Vectors sums = SumLength{heads.length}.isShort()
                       ? walk(first, end)
                       : k.loop(first, end, kTermsInBlock / 4, initial, addBlock);
    forEachRow(k, sums, each, [&](Index row, ArrayRef<Vector> own) {
      Vector scale = heads.scaleOf(queryOf(row), own[0], own[1]).broadcast(4);
      k.when(numberOf(row) < k.size(count), [&] {
        forEachRow(k, own.drop_front(2).vec(), 1, [&](Index vector, ArrayRef<Vector> sum) {
          k.store(heads.at(queryOf(row), vector * 4, 4), sum[0] * scale);
        });
      });
    });
  });
  k.spend(heads.length + floorDiv(heads.length, kTermsInBlock / 8) + rows * (vectors + 1),
          heads.length * rows * (depth + 8 * vectors + 32));
  return format("attention {}", rows);
}

/// Its queries' scores are the four lanes of one vector.
class Workgroup {
public:
  Workgroup(Kernel& k, Heads& heads)
      : k(k), heads(heads), count(heads.shape[2] * heads.group),
        rows(count.isConstant() ? ceilDiv(count.constant(), ceilDiv(count.constant(), int64_t{4}))
                                : 4),
        size(std::min<int64_t>(k.groupSize(), std::bit_floor(uint64_t(k.gpu().sharedBytes / 32)))),
        lanes(k.lanesFor(heads.shape[3])), columns(heads.shape[3].constant() / lanes),
        across(std::min<int64_t>(std::bit_ceil(uint64_t(columns)), size)),
        sets(ceilDiv(columns, across)), zero(Vector::constant(k, DType::F32, 4, 0)),
        scores(k.shared(zero, size)), powers(k.shared(zero, size)) {}

  std::string emit() {
    Shape grid{heads.shape[0], floorDiv(heads.shape[1], heads.group), ceilDiv(count, Size(rows))};
    Indices place = k.unflatten(grid, k.group(product(grid), size));
    for (int64_t row = 0; row < rows; ++row) {
      // Heads that share keys come first, since they also see the same ones.
      Index number = min(place[2] * rows + row, k.size(count) - 1), group = k.size(heads.group);
      queries.push_back({place[0], place[1] * group + number % group, number / group, 0});
    }
    auto [first, end] = heads.seenBy(queries);
    // The largest scores, the sums of the weights, and each query's weighted values.
    Vectors state{zero.like(-FLT_MAX), zero};
    state.insert(state.end(), rows * sets, Vector::constant(k, DType::F32, lanes, 0));
    state = k.loop(first, end, size, state,
                   [&](Index block, const Vectors& old) { return addBlock(block, end, old); });

    Vector sums = gathered(state[1]);
    for (int64_t row = 0; row < rows; ++row) {
      Vector scale = heads.scaleOf(queries[row], state[0].lane(row), sums.lane(row));
      for (int64_t set = 0; set < sets; ++set) {
        Vector own = state[2 + row * sets + set];
        Vector total = gathered(lanes == 1 ? own.broadcast(4) : own);
        Index column = k.local() + set * across;
        k.when((k.local() < across) & (column < columns) & (place[2] * rows + row < k.size(count)),
               [&] {
                 k.store(heads.at(queries[row], column * lanes, lanes),
                         (lanes == 1 ? total.lane(0) : total) * scale.broadcast(lanes));
               });
      }
    }
    Size blocks = ceilDiv(heads.length, Size(size));
    k.spend(blocks * (roundsOfScores + ceilDiv(size, kUnroll) + ceilDiv(across, kUnroll) + 4),
            blocks * (rows * (heads.depth + across * sets * lanes) + 4 * size + 64));
    return format("attention {} by {}", rows, size);
  }

private:
  /// A loop of `count` steps, of which each round takes several.
  Vectors unrolled(int64_t steps, const Vectors& initial,
                   function_ref<Vectors(Index, Vectors)> body) {
    int64_t each = std::gcd(steps, kUnroll);
    return k.loop(0, steps, each, initial, [&](Index at, Vectors carried) {
      for (int64_t step = 0; step < each; ++step)
        carried = body(at + step, std::move(carried));
      return carried;
    });
  }

  Vector scoresOf(Index key) {
    int width = k.lanesFor(heads.depth);
    int64_t steps = heads.depth.constant() / width;
    roundsOfScores = steps / std::gcd(steps, kUnroll);
    Vectors dots(rows, Vector::constant(k, DType::F32, width, 0));
    dots = unrolled(steps, dots, [&](Index step, Vectors sums) {
      Vector loaded = heads.key(queries[0], key, step * width, width);
      for (auto [sum, query] : llvm::zip(sums, queries))
        sum = fma(heads.query(query, step * width, width), loaded, sum);
      return sums;
    });
    for (auto [dot, query] : llvm::zip(dots, queries))
      dot = heads.score(query, key, dot);
    dots.resize(4, dots.back());
    return Vector::assemble(dots);
  }

  /// A block is summed apart before it joins the totals, which keeps long sums accurate.
  Vectors addBlock(Index block, Index end, Vectors totals) {
    Index key = block + k.local();
    Vector own = select(key < end, scoresOf(min(key, end - 1)), zero.like(-INFINITY));
    k.storeShared(scores, k.local(), own);
    k.barrier();
    Vector largest = unrolled(size, {totals[0]}, [&](Index at, const Vectors& old) {
      return Vectors{atLeast(old[0], k.loadShared(scores, at))};
    })[0];
    k.storeShared(powers, k.local(), expFlushed(own - largest));
    k.barrier();

    Vectors sums;
    for (const Vector& total : llvm::drop_begin(totals))
      sums.push_back(total.like(0));
    sums = unrolled(across, sums, [&](Index step, Vectors old) {
      Index at = k.local() / across * across + step;
      Vector weights = k.loadShared(powers, at);
      old[0] = old[0] + weights;
      for (int64_t set = 0; set < sets; ++set) {
        Index column = min(k.local() % across + set * across, columns - 1);
        Vector value = heads.value(queries[0], min(block + at, end - 1), column * lanes, lanes);
        for (int64_t row = 0; row < rows; ++row) {
          Vector& sum = old[1 + row * sets + set];
          sum = fma(weights.lane(row).broadcast(lanes), value, sum);
        }
      }
      return old;
    });
    Vector fade = expFlushed(std::exchange(totals[0], largest) - largest);
    totals[1] = fma(totals[1], fade, sums[0]);
    for (int64_t at = 0; at < rows * sets; ++at)
      totals[2 + at] = fma(totals[2 + at], fade.lane(at / sets).broadcast(lanes), sums[1 + at]);
    return totals;
  }

  /// The sum of `own` over the invocations that have the same columns.
  Vector gathered(Vector own) {
    if (across == size)
      return own;
    k.barrier();
    k.storeShared(scores, k.local(), own);
    k.barrier();
    return unrolled(size / across, {zero}, [&](Index part, const Vectors& old) {
      return Vectors{old[0] + k.loadShared(scores, part * across + k.local() % across)};
    })[0];
  }

  Kernel& k;
  Heads& heads;
  /// Of the queries that share a head's keys, and of those that this workgroup answers.
  const Size count;
  const int64_t rows, size;
  const int lanes;
  /// A row of values has `columns` vectors. So many invocations lie `across` it, each with `sets`.
  const int64_t columns, across, sets;
  const Vector zero;
  const int scores, powers;
  std::vector<Indices> queries;
  int64_t roundsOfScores = 0;
};

} // namespace

bool suitsAttention(Attention attention) {
  Shape scores = shapeOf(attention.scores()), results = shapeOf(attention.mix);
  return isHead(shapeOf(attention.queries()).back()) && isHead(results.back()) &&
         std::equal(scores.begin(), scores.end() - 1, results.begin());
}

std::string scheduleAttention(Kernel& k) {
  Heads heads(k);
  if (Attention::of(k.layer()) ||
      (isHead(heads.depth) && isHead(heads.shape[3]) && heads.shape[2].estimate() >= kManyQueries &&
       upperBound(heads.length) < k.gpu().can().mostRounds / 2))
    return attendInRegisters(k, heads);
  if (!heads.depth.isConstant() || !heads.shape[3].isConstant())
    throw Unsupported{"the size of its heads is not fixed"};
  return Workgroup(k, heads).emit();
}

} // namespace wherry::gpu
