// Each invocation keeps a tile of the result in registers, and adds outer products to it. A group's
// tiles make a block, whose invocations read the same rows and columns at the same time. On a phone
// the cache shares those among them. On a discrete GPU they are staged in shared memory, and the
// next turn's are on their way while this one's are multiplied.
//
// A result that is too small to fill the GPU has several invocations on each tile. These members
// take turns along the depth or the taps, and then add their sums up in shared memory.
#include "compiler/gpu/contraction.h"

#include "base/error.h"
#include "compiler/gpu/product_tiling.h"
#include "compiler/memory/arena.h"

namespace wherry::gpu {

using namespace graph;

namespace {

/// A row of the left operand, by its tap.
using Row = std::function<Run(Index)>;

class Product {
public:
  Product(Kernel& k, const Contraction& c, const Factors& factors)
      : k_(k), c_(c), factors_(factors), t_(chooseTiling(k, c, factors_.pace())),
        zeros_(t_.rows * t_.vectors, Vector::constant(k, c.type, t_.lanes, 0)) {}

  std::string emit() {
    // One tile alone gains nothing on the CPU, which takes a sum of any length.
    if (!upperBound(c_.depth) && c_.batches == 1 && Size(t_.rows).isAtLeast(c_.rows) &&
        Size(t_.columns()).isAtLeast(c_.columns))
      throw Unsupported{"one invocation would take too long"};
    findTile();
    if (t_.staged)
      finish(sumStaged());
    else if (t_.split > 1)
      finish(k_.choose(isNeeded(), [&] { return sumDirect(); }, zeros_));
    else
      k_.when(isNeeded(), [&] { finish(sumDirect()); });
    std::string text =
        format("{}x{} in {}x{}", t_.rows, t_.columns(), t_.blockRows(), t_.blockColumns());
    if (t_.split > 1)
      text += format(" split {}{}", t_.adapts ? "up to " : "", t_.split);
    return t_.staged ? text + " shared" : text;
  }

private:
  void findTile() {
    Size growth = growthOf(t_, c_, k_.gpu()), split = floorDiv(t_.split, growth);
    int64_t pieces = t_.rows * t_.columns() / std::min(k_.lanesFor(c_.columns), t_.lanes);
    k_.spend(roundsOf(t_, c_.depth, c_.taps) + factors_.pace().finishing * pieces,
             ceilDiv(c_.depth * c_.taps, split) * t_.rows * t_.columns());
    Shape grid{c_.batches, ceilDiv(c_.columns, Size(t_.blockColumns())),
               ceilDiv(c_.rows, growth * t_.blockRows())};
    // Neighbouring groups share a part of the larger operand, which then leaves memory only once.
    bool sharesRows = !k_.gpu().software && c_.rows.estimate() > c_.columns.estimate() * c_.taps;
    Axes order = sharesRows ? Axes{0, 2, 1} : Axes{0, 1, 2};
    Indices block =
        pick(k_.unflatten(pick(grid, order), k_.group(product(grid), t_.group())), order);
    split_ = k_.size(split);
    Index down = t_.down * t_.split / split_, slot = k_.local() / t_.across;
    batch_ = block[0];
    blockColumn_ = block[1] * t_.blockColumns();
    blockRow_ = block[2] * down * t_.rows;
    columnTile_ = k_.local() % t_.across;
    // Members that read from memory are neighbours, as their steps are.
    member_ = t_.split == 1 ? 0 : t_.staged ? slot / down : slot % split_;
    rowTile_ = t_.staged ? slot % down : slot / split_;
  }

  /// Where a tile's rows and vectors are in the block. Neighbouring invocations have neighbouring
  /// vectors, and in shared memory neighbouring rows too.
  Index rowOf(Index row) const {
    return t_.staged ? rowTile_ + row * t_.down : rowTile_ * t_.rows + row;
  }
  Index vectorOf(Index vector) const { return columnTile_ + vector * t_.across; }

  Condition isNeeded() {
    return (blockRow_ + rowOf(0) < k_.size(c_.rows)) &
           (blockColumn_ + vectorOf(0) * t_.lanes < k_.size(c_.columns));
  }

  /// Rows beyond the last read that one, and are never stored.
  Row rowAt(Index inBlock) {
    Index row = blockRow_ + inBlock;
    bool exact = exactDiv(c_.rows, t_.staged ? t_.blockRows() : t_.rows).has_value();
    return c_.row(batch_, exact ? row : min(row, k_.size(c_.rows) - 1));
  }

  /// The same for the first column of a vector.
  Index columnAt(Index inBlock) {
    Index column = blockColumn_ + inBlock * t_.lanes;
    Size vectors = ceilDiv(c_.columns, Size(t_.lanes));
    bool exact = (!t_.staged && t_.vectors == 1) || exactDiv(vectors, t_.across * t_.vectors);
    return exact ? column : min(column, (k_.size(vectors) - 1) * t_.lanes);
  }

  /// A run that is absent is read from the start of the tensor, and then replaced.
  Run safe(const Run& run) {
    return {select(run.present, run.offset, k_.size(c_.left.start)), run.present};
  }

  Index along(Index depth) { return depth * k_.size(c_.left.strides[c_.leftDepthAxis]); }

  /// Takes `count` turns, each of so many `terms`. If they are `shared`, this member takes every
  /// so-manyth.
  Vectors takeTurns(const Size& count, int64_t terms, bool shared, const Vectors& tile,
                    function_ref<Vectors(Index, Vectors)> body) {
    if (count == 0)
      return tile;
    if (!shared)
      return loopOfSums(k_, 0, k_.size(count), 1, {count, terms}, tile, body);
    SumLength length{ceilDiv(count, Size(t_.leastSplit())), terms};
    std::optional<Size> each = t_.adapts ? std::nullopt : exactDiv(count, t_.split);
    Index end = each ? k_.size(*each) : ceilDiv(k_.size(count) - member_, split_);
    return loopOfSums(k_, 0, end, 1, length, tile, [&](Index turn, Vectors sums) {
      return body(turn * split_ + member_, std::move(sums));
    });
  }

  Vectors sumDirect() {
    auto rows =
        llvm::map_to_vector(llvm::seq(t_.rows), [&](int64_t row) { return rowAt(rowOf(row)); });
    auto firsts = llvm::map_to_vector(llvm::seq(t_.vectors),
                                      [&](int64_t vector) { return columnAt(vectorOf(vector)); });
    Size turns = floorDiv(c_.depth, t_.steps), rest = c_.depth - turns * t_.steps;
    return takeTurns(c_.taps, 4, t_.splitsTaps, zeros_, [&](Index tap, Vectors tile) {
      auto runs = llvm::map_to_vector(rows, [&](const Row& row) { return safe(row(tap)); });
      auto columns = llvm::map_to_vector(
          firsts, [&](Index column) { return factors_.right(batch_, tap, column, t_.lanes); });
      auto multiply = [&](const DepthStep& first, int together, Vectors sums) {
        auto left = [&](int64_t row, int64_t step) {
          Vector loaded = factors_.left(runs[row].offset + along((first + step).index()), together);
          return select(factors_.pace().dropsRows ? true : runs[row].present, loaded,
                        constantLike(loaded, c_.fill));
        };
        auto right = [&](int64_t step, int64_t vector) { return columns[vector](first + step); };
        return factors_.accumulate(
            std::move(sums), {t_.rows, t_.vectors, first.period, together, left, right, runs});
      };
      tile = takeTurns(turns, t_.steps, !t_.splitsTaps, tile, [&](Index turn, Vectors sums) {
        return multiply({turn, t_.steps}, factors_.pace().left, std::move(sums));
      });
      if (rest == 0)
        return tile;
      return takeTurns(min(rest, t_.steps), 1, !t_.splitsTaps, tile, [&](Index step, Vectors sums) {
        return multiply({k_.size(turns) * t_.steps + step}, 1, std::move(sums));
      });
    });
  }

  /// A vector on its way to shared memory, and what stands in for it unless it is present.
  struct Fetched {
    Vector value, otherwise;
    Condition present, isOwn;
    Index slot;
  };

  /// Has the group's invocations load `count` vectors between them.
  std::vector<Fetched> fetch(int64_t count, function_ref<Fetched(Index)> load) {
    std::vector<Fetched> all;
    for (int64_t first = 0; first < count; first += t_.group()) {
      Index number = k_.local() + first;
      bool whole = first + t_.group() <= count;
      all.push_back(load(whole ? number : number % count));
      all.back().isOwn = whole ? true : number < count;
    }
    return all;
  }

  void stage(int array, ArrayRef<Fetched> all) {
    for (const Fetched& it : all)
      k_.when(it.isOwn,
              [&] { k_.storeShared(array, it.slot, select(it.present, it.value, it.otherwise)); });
  }

  Vectors sumStaged() {
    const int64_t chunk = t_.steps * t_.split, quads = chunk / 4, vectors = t_.blockColumns() / 4;
    const Size chunks = ceilDiv(c_.depth, Size(chunk)), turns = chunks * c_.taps;
    auto fetchTurn = [&](Index turn) {
      Indices at = k_.unflatten({c_.taps, chunks}, turn);
      auto within = [&](Index step) -> std::pair<Index, Condition> {
        Index depth = at[1] * chunk + step;
        Condition inside = exactDiv(c_.depth, chunk) ? true : depth < k_.size(c_.depth);
        return {select(inside, depth, 0), inside};
      };
      auto left = fetch(t_.blockRows() * quads, [&](Index number) -> Fetched {
        auto [depth, inside] = within(number % quads * 4);
        Run run = safe(rowAt(number / quads)(at[0]));
        Vector value = factors_.left(run.offset + along(depth), 4);
        return {value, constantLike(value, c_.fill), run.present & inside, true,
                number % quads * t_.stagedRows() + number / quads};
      });
      auto right = fetch(chunk * vectors, [&](Index number) -> Fetched {
        auto [depth, inside] = within(number / vectors);
        Vector value = factors_.right(batch_, at[0], columnAt(number % vectors), 4)({depth});
        return {value, constantLike(value, 0), inside, true, number};
      });
      return std::pair(left, right);
    };
    int lefts = 0, rights = 0;
    auto stageTurn = [&](const auto& both) {
      stage(lefts, both.first);
      stage(rights, both.second);
    };
    Index end = k_.size(turns);
    // With no depth, the operands have no bytes to read.
    k_.when(0 < end, [&] {
      auto first = fetchTurn(0);
      lefts = k_.shared(first.first[0].value, quads * t_.stagedRows());
      rights = k_.shared(first.second[0].value, chunk * vectors);
      stageTurn(first);
    });
    k_.barrier();
    auto left = [&](int64_t row, int64_t step) {
      return k_.loadShared(lefts,
                           (member_ * (t_.steps / 4) + step / 4) * t_.stagedRows() + rowOf(row));
    };
    auto right = [&](int64_t step, int64_t vector) {
      Index line = member_ * t_.steps + step;
      return k_.loadShared(rights, line * vectors + vectorOf(vector));
    };
    return loopOfSums(k_, 0, end, 1, {turns, t_.steps}, zeros_, [&](Index turn, Vectors tile) {
      auto next = fetchTurn(min(turn + 1, end - 1));
      tile = factors_.accumulate(std::move(tile), {t_.rows, t_.vectors, t_.steps, 4, left, right});
      k_.barrier();
      stageTurn(next);
      k_.barrier();
      return tile;
    });
  }

  void finish(const Vectors& tile) {
    if (t_.split == 1)
      return forEachRow(k_, tile, t_.vectors,
                        [&](Index row, ArrayRef<Vector> values) { store(row, 0, values); });
    const int64_t apart = t_.staged ? t_.down * t_.across : t_.across;
    int sums = k_.shared(tile[0], t_.joined * t_.group());
    forEachRow(k_, tile, t_.joined, [&](Index part, ArrayRef<Vector> own) {
      for (auto [at, sum] : llvm::enumerate(own))
        k_.storeShared(sums, k_.local() + int64_t(at) * t_.group(), sum);
      k_.barrier();
      // Each member finishes every so-manyth of these vectors.
      k_.loop(ceilDiv(t_.joined - member_, split_), [&](Index turn) {
        Index at = turn * split_ + member_, inTile = part * t_.joined + at,
              first = at * t_.group() + k_.local() - member_ * apart;
        store(inTile / t_.vectors, inTile % t_.vectors,
              k_.loop(0, split_, 1, {zeros_[0]}, [&](Index member, const Vectors& sum) {
                return Vectors{sum[0] + k_.loadShared(sums, first + member * apart)};
              }));
      });
      if (t_.joined < std::ssize(tile))
        k_.barrier();
    });
  }

  /// Stores vectors of a row of the tile, in the widest pieces that never straddle the last column.
  void store(Index inTile, Index firstVector, ArrayRef<Vector> values) {
    int lanes = k_.lanesFor(c_.columns) == 1 ? 1 : t_.lanes;
    while (lanes > 4 && !exactDiv(c_.columns, lanes))
      lanes /= 2;
    Vectors pieces;
    for (Vector value : values)
      for (int first = 0; first < t_.lanes; first += lanes)
        pieces.push_back(
            lanes == t_.lanes ? value : pickLanes(value, value, axesBetween(first, first + lanes)));
    Index row = blockRow_ + rowOf(inTile), inVector = t_.lanes / lanes;
    auto [at, exists] = c_.place(batch_, row);
    k_.when(exists & (row < k_.size(c_.rows)), [&] {
      forEachRow(k_, pieces, 1, [&](Index piece, ArrayRef<Vector> value) {
        Index column = blockColumn_ + vectorOf(firstVector + piece / inVector) * t_.lanes +
                       piece % inVector * lanes;
        Point point{at, c_.columnAxis, lanes};
        point.at[c_.columnAxis] = point.at[c_.columnAxis] + column;
        k_.when(column < k_.size(c_.columns), [&] {
          Vector result = factors_.finish(batch_, row, column, value[0]);
          c_.store ? c_.store(point, result) : k_.store(point, result);
        });
      });
    });
  }

  Kernel& k_;
  const Contraction& c_;
  const Factors& factors_;
  Tiling t_;
  Vectors zeros_;
  Index batch_, blockRow_, blockColumn_;
  /// Which of the block's tiles this invocation has, and which of its `split_` members it is.
  Index rowTile_, columnTile_, member_, split_;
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

std::string scheduleTiles(Kernel& k, const Contraction& c, const Factors& factors) {
  return Product(k, c, factors).emit();
}

} // namespace wherry::gpu
