// Each element counts those that precede it, which is its place. That compares every pair, so a
// long line is first cut into runs: its k best elements all lie in the k runs whose own best are
// the best. Three launches find each run's best, rank those, and rank what is in the chosen runs.
#include "compiler/gpu/schedules.h"
#include "compiler/memory/arena.h"

#include <cmath>

namespace wherry::gpu {

using namespace graph;

namespace {

/// So few comparisons take less time than two more launches, and so many more than the CPU's heap.
constexpr double kFewPairs = 1 << 18, kMostPairs = 1 << 27;

/// Each is a value and its position.
Condition precedes(TopOp op, const Vectors& a, const Vectors& b) {
  auto isWorse = [&](Vector x, Vector y) {
    if (!op.getLargest())
      std::swap(x, y);
    return ((x < y) | (isNan(y) & equal(x, x))).toCondition();
  };
  return isWorse(b[0], a[0]) | (!isWorse(a[0], b[0]) & (a[1] < b[1]).toCondition());
}

class Ranking {
public:
  Ranking(Kernel& k, TopOp op)
      : k(k), op(op), axis(op.getAxis()), length(sizeOf(op.getInput(), axis)),
        wanted(sizeOf(op, axis)), lines(shapeOf(op)) {
    lines[axis] = 1;
  }

  std::string emit() {
    if (!upperBound(length))
      throw Unsupported{"works in sequence"};
    auto most = double(*upperBound(length)), times = double(product(lines).estimate());
    auto taken = std::clamp(double(wanted.range().high), 1.0, std::max(most, 1.0));
    int64_t run = most * most * times > kFewPairs ? int64_t(std::sqrt(most / taken)) : 1;
    if ((run > 1 ? 2 * most * taken : most * most) * times > kMostPairs)
      throw Unsupported{"works in sequence"};
    if (run > 1)
      return inRuns(run);
    rank(length, wanted, [](const Indices&, Index number) { return number; }, toResult());
    return "ranks";
  }

private:
  using PositionOf = function_ref<Index(const Indices& line, Index number)>;
  using Keep = std::function<void(const Indices& place, Index position)>;

  /// Its value and its position. Past the end of the line, the value is the last one's.
  Vectors element(const Indices& line, Index position) {
    return {k.load(k.operand(op.getInput()), {with(line, axis, min(position, k.size(length) - 1))}),
            Vector::of(k, DType::I32, position)};
  }

  Keep toResult() {
    return [&](const Indices& place, Index position) {
      k.store({place}, Vector::of(k, DType::I64, position));
    };
  }

  /// Keeps the best `places` of `count` elements, of which those past the line's end do not count.
  void rank(const Size& count, const Size& places, PositionOf positionOf, const Keep& keep) {
    forEachOfLines(k, op.getInput(), axis, count, [&](const Point& point) {
      Index position = positionOf(point.at, point.at[axis]);
      Vectors own = element(point.at, position);
      auto tally = [&](Index number, const Vectors& old) {
        Index other = positionOf(point.at, number);
        Condition ahead = (other < k.size(length)) & precedes(op, element(point.at, other), own);
        return Vectors{select(ahead, old[0] + 1, old[0])};
      };
      Index place = k.loop(0, k.size(count), 1, {own[1].like(0)}, tally)[0].toIndex();
      k.when((place < k.size(places)) & (position < k.size(length)),
             [&] { keep(with(point.at, axis, place), position); });
    });
    k.spend(count, count * 16);
  }

  std::string inRuns(int64_t run) {
    // For each line, the position of each run's best, and then the starts of the chosen runs.
    Size runs = ceilDiv(length, Size(run)), chosen = min(wanted, runs);
    Shape shape = lines;
    shape[axis] = runs + chosen;
    Operand notes = k.scratch(DType::I32, product(shape));
    notes.strides = denseStrides(shape);
    auto read = [&](const Indices& line, Index at) {
      return k.load(notes, {with(line, axis, at)}).toIndex();
    };
    auto write = [&](const Indices& line, Index at, Index value) {
      k.storeAt(notes, k.offset(notes, with(line, axis, at)), Vector::of(k, DType::I32, value));
    };
    k.passes = 3;
    if (k.pass == 0) {
      forEachOfLines(k, op.getInput(), axis, runs, [&](const Point& point) {
        Index start = point.at[axis] * run;
        auto better = [&](Index step, const Vectors& best) {
          return betterOf(op, element(point.at, min(start + step, k.size(length) - 1)), best);
        };
        write(point.at, point.at[axis],
              k.loop(1, run, 1, element(point.at, start), better)[1].toIndex());
      });
      k.spend(run, run * 16);
    } else if (k.pass == 1) {
      rank(runs, chosen, read, [&](const Indices& place, Index position) {
        write(place, k.size(runs) + place[axis], position / run * run);
      });
    } else {
      auto inChosen = [&](const Indices& line, Index number) {
        return read(line, k.size(runs) + number / run) + number % run;
      };
      rank(chosen * run, wanted, inChosen, toResult());
    }
    return "ranks in runs of " + std::to_string(run);
  }

  Kernel& k;
  TopOp op;
  const int64_t axis;
  const Size length, wanted;
  Shape lines;
};

} // namespace

Vectors betterOf(TopOp op, const Vectors& a, const Vectors& b) {
  Condition first = precedes(op, a, b);
  return {select(first, a[0], b[0]), select(first, a[1], b[1])};
}

std::string schedule(Kernel& k, TopOp op) {
  return sizeOf(op, op.getAxis()) == 1 ? scheduleBest(k, op) : Ranking(k, op).emit();
}

} // namespace wherry::gpu
