// Attention with no score in memory. The keys are walked once, and what has been summed is rescaled
// whenever a larger score is met.
//
// A workgroup shares up to four queries, and takes the keys a block at a time: each invocation
// scores a key or two, and then sums some columns of some of the values. Where queries are too few
// to fill the device, as in decoding, each stretch of keys has a workgroup of its own, and a second
// launch joins their results.
//
// A software driver has slow barriers and room to spill. There, an invocation keeps its own queries
// and their results in registers.
#include "base/error.h"
#include "compiler/emit/approximate.h"
#include "compiler/emit/sums.h"
#include "compiler/gpu/contraction.h"
#include "compiler/gpu/schedules.h"
#include "compiler/memory/arena.h"

#include <bit>
#include <cfloat>
#include <cmath>
#include <numeric>

namespace wherry::gpu {

using namespace graph;

namespace {

/// Of a head. A query and a result of more would not stay in registers, even on a CPU.
constexpr int64_t kMostDepth = 64;
/// With fewer, an invocation for each query would leave even a software driver idle.
constexpr int64_t kManyQueries = 16;
constexpr int64_t kMostStretches = 64;

bool isHead(const Size& depth, int64_t most = kMostDepth) {
  return depth.isConstant() && depth.constant() > 0 && depth.constant() <= most &&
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

  /// Given the dot product of a query and a key.
  Vector score(const Indices& query, Index key, Vector sum) {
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
  // Where loads are dear, each key and value serves several queries.
  int64_t rows = k.choices().pick(
      "queries", {evenShare(count, k.gpu().loadsAreSlow() ? 4 : 1), evenShare(count, 2), 1});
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
          dot = dot.lane(0) + dot.lane(1) + (dot.lane(2) + dot.lane(3));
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

/// How workgroups share a layer.
struct Sharing {
  /// The queries and the invocations of a workgroup, and the keys that each scores in a block.
  int64_t rows, size, keys;
  /// The most stretches that the keys are cut into.
  int64_t stretches;
  /// The steps in a round of a loop. More take more registers, and a software driver counts rounds.
  int64_t unroll;
};

/// `sets` of keys each serve `count` queries.
Sharing chooseSharing(const Kernel& k, const Heads& heads, const Size& sets, const Size& count) {
  const Gpu& gpu = k.gpu();
  Choices& choices = k.choices();
  int64_t room = std::min<int64_t>(gpu.groupSize, gpu.sharedBytes / 64), full = fullLaunchOf(gpu);
  if (room == 0)
    throw Unsupported{"needs shared memory"};
  Dims sizes{std::min<int64_t>(k.groupSize(), std::bit_floor(uint64_t(room)))};
  for (int64_t other : {128, 32})
    if (other <= room)
      sizes.push_back(other);
  Sharing s{.size = choices.pick("group", sizes)};

  // A batch is often of one, and a cache mostly longer than other symbolic sizes.
  auto fewest = [](const Size::Atom& symbol) {
    return Size(std::max<int64_t>(symbol.range.low, 1));
  };
  auto groups = [&](int64_t rows) {
    return std::max<int64_t>(sets.substitute(fewest).constant() * ceilDiv(count.estimate(), rows),
                             1);
  };
  int64_t longest = heads.length.range().high;
  int64_t length = heads.length.isConstant() ? longest : std::min<int64_t>(longest, 1024);
  int64_t most = std::clamp<int64_t>(16 * s.size / heads.shape.back().constant(), 1, 4);
  while (most > 1 && count.isConstant() &&
         groups(evenShare(count, most)) * std::min(length, kMostStretches * s.size) < full)
    most /= 2;
  s.rows = choices.pick("queries",
                        {evenShare(count, most), evenShare(count, 4), evenShare(count, 2), 1});

  bool isIdle = count.isConstant() && groups(s.rows) * s.size < full;
  // A second key halves the loads of the queries.
  bool pairsKeys = !gpu.software && !isIdle && s.rows > 2 && heads.length.estimate() > s.size;
  s.keys = choices.pick("keys", {pairsKeys ? 2 : 1, 1, 2});

  Dims stretches{1};
  if (count.isConstant() && !sets.isLate() && longest > 2 * s.size * s.keys) {
    int64_t enough = std::min(ceilDiv(2 * full, groups(s.rows) * s.size), kMostStretches);
    stretches = {isIdle ? enough : 1, 1, std::max<int64_t>(enough / 2, 2), 4, 16, kMostStretches};
  }
  s.stretches = choices.pick("stretches", stretches);
  bool countsRounds = gpu.software || upperBound(heads.length) > s.stretches * 32768;
  s.unroll = countsRounds ? 8 : choices.pick("unroll", {2, 4, 8});
  return s;
}

/// Its queries' scores are the four lanes of one vector. Invocations lie across a row of values in
/// teams, and each team sums the values of the keys that it scored, as if there were no others.
class Workgroup {
public:
  Workgroup(Kernel& k, Heads& heads)
      : k(k), heads(heads), count(heads.shape[heads.rowAxis] * heads.group),
        outer(keySetsOf(heads)), s(chooseSharing(k, heads, product(outer), count)),
        block(s.size * s.keys), lanes(k.lanesFor(heads.shape.back())),
        columns(heads.shape.back().constant() / lanes),
        across(std::min<int64_t>(std::bit_ceil(uint64_t(columns)), s.size)),
        sets(ceilDiv(columns, across)), tiles(ceilDiv(count, Size(s.rows))),
        stretches(min(max(ceilDiv(heads.length, Size(block)), 1), s.stretches)),
        blocks(ceilDiv(heads.length, Size(block * s.stretches))),
        record(4 + roundUp(columns * lanes, int64_t{4})),
        zero(Vector::constant(k, DType::F32, 4, 0)) {}

  std::string emit() {
    k.passes = s.stretches > 1 ? 2 : 1;
    if (s.stretches > 1)
      partial = k.scratch(DType::F32, product(outer) * tiles * s.rows * s.stretches * record);
    k.pass == 0 ? attend() : joinStretches();
    return format("attention {} by {}", s.rows, s.size) +
           (s.stretches > 1 ? format(" in {} stretches", s.stretches) : "");
  }

private:
  static Shape keySetsOf(const Heads& heads) {
    Shape outer(heads.shape.begin(), heads.shape.begin() + heads.rowAxis);
    if (heads.group != 1)
      outer.back() = floorDiv(outer.back(), heads.group);
    return outer;
  }

  /// Heads that share keys come first, since they also see the same ones.
  Indices queryOf(Index keySet, Index number) {
    Indices query = k.unflatten(outer, keySet);
    Index group = k.size(heads.group);
    if (heads.group != 1)
      query.back() = query.back() * group + number % group;
    return join(query, {number / group, 0});
  }

  /// Where a stretch leaves a query's largest score and sum of weights, and from 4 on its values.
  Index recordOf(Index keySet, Index number, Index stretch) {
    return ((keySet * k.size(tiles) * s.rows + number) * s.stretches + stretch) * record;
  }

  void attend() {
    scores = k.shared(ranked(zero), block);
    powers = k.shared(zero, block);
    Shape grid{product(outer), tiles, stretches};
    Indices place = k.unflatten(grid, k.group(product(grid), s.size));
    for (int64_t row = 0; row < s.rows; ++row)
      queries.push_back(queryOf(place[0], min(place[1] * s.rows + row, k.size(count) - 1)));
    auto [first, end] = heads.seenBy(queries);
    if (s.stretches > 1) {
      Index each = ceilDiv(end - first, k.size(stretches) * block) * block;
      first = first + place[2] * each;
      end = min(first + each, end);
    }
    // The largest scores, the sums of the weights, and each query's weighted values.
    Vectors state{zero.like(-FLT_MAX), zero};
    state.insert(state.end(), s.rows * sets, Vector::constant(k, DType::F32, lanes, 0));
    state = k.loop(first, end, block, state,
                   [&](Index at, const Vectors& old) { return addBlock(at, end, old); });

    Vector largest = overTeams(state[0], larger), fade = expFlushed(state[0] - largest);
    auto add = [](Vector a, Vector b) { return a + b; };
    Vector sums = overTeams(state[1] * fade, add);
    for (int64_t row = 0; row < s.rows; ++row)
      for (int64_t set = 0; set < sets; ++set) {
        Vector own = state[2 + row * sets + set];
        Vector total =
            overTeams((lanes == 1 ? own.broadcast(4) : own) * fade.lane(row).broadcast(4), add);
        Vectors result{largest.lane(row), sums.lane(row), lanes == 1 ? total.lane(0) : total};
        Index column = k.local() + set * across, number = place[1] * s.rows + row;
        k.when((k.local() < across) & (column < columns) & (number < k.size(count)), [&] {
          s.stretches > 1 ? leave(recordOf(place[0], number, place[2]), column, result)
                          : finish(queries[row], column, result);
        });
      }
    k.spend(blocks * (roundsInBlock + 4),
            blocks * s.keys * (s.rows * (heads.depth + across * sets * lanes) + 4 * across + 256));
  }

  void leave(Index at, Index column, const Vectors& result) {
    k.storeAt(partial, at + 4 + column * lanes, result[2]);
    k.when(equal(column, 0), [&] {
      k.storeAt(partial, at, result[0]);
      k.storeAt(partial, at + 1, result[1]);
    });
  }

  void finish(const Indices& query, Index column, const Vectors& result) {
    k.store(heads.at(query, column * lanes, lanes),
            result[2] * heads.scaleOf(query, result[0], result[1]).broadcast(lanes));
  }

  void joinStretches() {
    k.forEachPoint({product(outer), count, columns}, {0, 1, 2}, 0, 1, [&](const Point& point) {
      auto read = [&](Index stretch) {
        Index at = recordOf(point.at[0], point.at[1], stretch);
        return Vectors{k.load(partial, at), k.load(partial, at + 1),
                       k.load(partial, at + 4 + point.at[2] * lanes, 0, lanes)};
      };
      finish(queryOf(point.at[0], point.at[1]), point.at[2],
             k.loop(1, k.size(stretches), 1, read(0), [&](Index stretch, Vectors total) {
               absorb(total, read(stretch));
               return total;
             }));
    });
    k.spend(s.stretches, s.stretches * 64);
  }

  /// Floats as integers that have their order, or back. Comparing those is far cheaper, and a NaN
  /// need not be kept, since its power will be one.
  static Vector ranked(Vector x) {
    Vector bits = x.bitcast(DType::I32);
    return (bits ^ ((bits >> 31) & bits.like(INT32_MAX)))
        .bitcast(x.type() == DType::F32 ? DType::I32 : DType::F32);
  }
  static Vector larger(Vector a, Vector b) { return ranked(max(ranked(a), ranked(b))); }

  /// A loop of `steps`, of which each round takes several.
  Vectors unrolled(int64_t steps, int64_t most, const Vectors& initial,
                   function_ref<Vectors(Index, Vectors)> body) {
    int64_t each = std::gcd(steps, most);
    roundsInBlock += steps / each;
    return k.loop(0, steps, each, initial, [&](Index at, Vectors carried) {
      for (int64_t step = 0; step < each; ++step)
        carried = body(at + step, std::move(carried));
      return carried;
    });
  }

  /// A vector for each of the invocation's keys in the block. Those from `end` on get -infinity.
  Vectors scoresOf(Index first, Index end) {
    auto keyOf = [&](int64_t own) { return first + k.local() * s.keys + own; };
    int width = k.lanesFor(heads.depth);
    Vectors dots(s.keys * s.rows, Vector::constant(k, DType::F32, 1, 0));
    dots = unrolled(heads.depth.constant() / width, s.unroll, dots, [&](Index step, Vectors sums) {
      for (int64_t at = 0; at < s.keys * s.rows; ++at) {
        Vector key = heads.key(queries[0], min(keyOf(at / s.rows), end - 1), step * width, width);
        Vector query = heads.query(queries[at % s.rows], step * width, width);
        for (int lane = 0; lane < width; ++lane)
          sums[at] = fma(query.lane(lane), key.lane(lane), sums[at]);
      }
      return sums;
    });
    Vectors all;
    for (int64_t own = 0; own < s.keys; ++own) {
      Vectors lanesOfKey;
      for (int64_t row = 0; row < s.rows; ++row)
        lanesOfKey.push_back(
            heads.score(queries[row], min(keyOf(own), end - 1), dots[own * s.rows + row]));
      lanesOfKey.resize(4, zero.lane(0));
      all.push_back(select(keyOf(own) < end, Vector::assemble(lanesOfKey), zero.like(-INFINITY)));
    }
    return all;
  }

  /// The power of each query's lane, with no work on the spare ones.
  Vector powersOf(Vector x) {
    if (s.rows == 4)
      return expFlushed(x);
    Vectors each;
    for (int row = 0; row < 4; ++row)
      each.push_back(row < s.rows ? expFlushed(x.lane(row)) : zero.lane(0));
    return Vector::assemble(each);
  }

  Vectors addBlock(Index first, Index end, Vectors totals) {
    Vectors own = scoresOf(first, end);
    Index mine = k.local() * s.keys, team = k.local() / across * (across * s.keys);
    for (auto [number, score] : llvm::enumerate(own))
      k.storeShared(scores, mine + number, ranked(score));
    k.barrier();
    Vector largest = ranked(unrolled(across * s.keys, 2 * s.unroll, {ranked(totals[0])},
                                     [&](Index at, const Vectors& old) {
                                       return Vectors{max(old[0], k.loadShared(scores, team + at))};
                                     })[0]);
    for (auto [number, score] : llvm::enumerate(own))
      k.storeShared(powers, mine + number, powersOf(score - largest));
    k.barrier();

    Vector fade = powersOf(std::exchange(totals[0], largest) - largest);
    totals[1] = totals[1] * fade;
    for (int64_t at = 0; at < s.rows * sets; ++at)
      totals[2 + at] = totals[2 + at] * fade.lane(at / sets).broadcast(lanes);
    // A block is summed apart before it joins a long sum, which keeps that accurate.
    bool apart = !SumLength{blocks, across * s.keys}.isShort();
    Vectors sums;
    for (const Vector& total : llvm::drop_begin(totals))
      sums.push_back(apart ? total.like(0) : total);
    sums = unrolled(across * s.keys, s.unroll, sums, [&](Index step, Vectors old) {
      Vector weights = k.loadShared(powers, team + step);
      old[0] = old[0] + weights;
      for (int64_t set = 0; set < sets; ++set) {
        Index column = min(k.local() % across + set * across, columns - 1);
        Vector value =
            heads.value(queries[0], min(first + team + step, end - 1), column * lanes, lanes);
        for (int64_t row = 0; row < s.rows; ++row) {
          Vector& sum = old[1 + row * sets + set];
          sum = fma(weights.lane(row).broadcast(lanes), value, sum);
        }
      }
      return old;
    });
    for (auto [total, sum] : llvm::zip(llvm::drop_begin(totals), sums))
      total = apart ? total + sum : sum;
    return totals;
  }

  /// The fold of `own` over the invocations that have the same columns.
  Vector overTeams(Vector own, function_ref<Vector(Vector, Vector)> combine) {
    if (across == s.size)
      return own;
    k.barrier();
    k.storeShared(powers, k.local(), own);
    k.barrier();
    auto of = [&](Index team) { return k.loadShared(powers, team * across + k.local() % across); };
    k.spend(s.size / across, s.size / across * 4);
    return k.loop(1, s.size / across, 1, {of(0)}, [&](Index team, const Vectors& old) {
      return Vectors{combine(old[0], of(team))};
    })[0];
  }

  Kernel& k;
  Heads& heads;
  /// Of the queries that share a head's keys.
  const Size count;
  /// The axes along which the keys differ.
  const Shape outer;
  const Sharing s;
  const int64_t block;
  const int lanes;
  /// A row of values has `columns` vectors. So many invocations lie `across` it, each with `sets`.
  const int64_t columns, across, sets;
  /// Of queries, and of keys. `blocks` is the most in one stretch.
  const Size tiles, stretches, blocks;
  const int64_t record;
  const Vector zero;
  Operand partial;
  int scores = 0, powers = 0;
  std::vector<Indices> queries;
  int64_t roundsInBlock = 0;
};

} // namespace

bool suitsAttention(Attention attention, const Gpu& gpu) {
  Shape scores = shapeOf(attention.scores()), results = shapeOf(attention.mix);
  int64_t most = gpu.software ? kMostDepth : 2 * kMostDepth;
  return isHead(shapeOf(attention.queries()).back(), most) && isHead(results.back(), most) &&
         std::equal(scores.begin(), scores.end() - 1, results.begin());
}

std::string scheduleAttention(Kernel& k) {
  Heads heads(k);
  if (!heads.depth.isConstant() || !heads.shape.back().isConstant())
    throw Unsupported{"the size of its heads is not fixed"};
  bool merged = Attention::of(k.layer()).has_value();
  bool fitsRegisters =
      isHead(heads.depth) && isHead(heads.shape.back()) &&
      upperBound(heads.length).value_or(merged ? 0 : INT64_MAX) < k.gpu().can().mostRounds / 2;
  bool prefers =
      k.gpu().software && (merged || heads.shape[heads.rowAxis].estimate() >= kManyQueries);
  auto spell = [](int alone) { return alone ? "invocation" : "workgroup"; };
  return fitsRegisters && k.choices().pick("owner", std::vector<int>{prefers, !prefers}, spell)
             ? attendInRegisters(k, heads)
             : Workgroup(k, heads).emit();
}

} // namespace wherry::gpu
