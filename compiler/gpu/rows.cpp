// Reductions, softmax and normalisation. A team of neighbouring invocations shares a row: each
// folds every so-manyth vector of it, and a tree in shared memory folds their results.
#include "base/error.h"
#include "compiler/emit/approximate.h"
#include "compiler/emit/functions.h"
#include "compiler/gpu/arithmetic.h"
#include "compiler/gpu/schedules.h"
#include "compiler/gpu/tiling.h"
#include "compiler/memory/place.h"

namespace wherry::gpu {

using namespace graph;

namespace {

class Team {
public:
  /// The row runs over `axes` of `x`.
  Team(Kernel& k, Value x, const Axes& axes) : k_(k), x_(k.operand(x)) {
    Shape shape = shapeOf(x);
    Axes order = memoryOrder(shape, x_.strides);
    for (int64_t axis : order)
      (llvm::is_contained(axes, axis) ? along_ : across_).push_back(axis);
    // Lanes lie along the innermost axis, whether that is in the row or runs across rows.
    first_ = {Indices(shape.size()), order.empty() ? 0 : order.back()};
    if (!order.empty() && shape[first_.axis] != 0) {
      first_.lanes = k.lanesFor(shape[first_.axis]);
      shape[first_.axis] = floorDiv(shape[first_.axis], first_.lanes);
    }
    steps_ = pick(shape, along_);
    Size rows = product(pick(shape, across_));

    auto [members, groupSize] = chooseTeam(k, product(steps_));
    size_ = members;
    int64_t teams = groupSize / size_;
    Index group = k.group(ceilDiv(rows, Size(teams)), groupSize);
    Index row = group * teams + k.local() / size_;
    member_ = k.local() % size_;
    // Spare teams go through the motions on the last row, since all must reach the barriers.
    active_ = row < k.size(rows);
    first_ = placed(first_, across_, k.unflatten(pick(shape, across_), min(row, k.size(rows) - 1)));
    groupSize_ = groupSize;
  }

  const Point& first() const { return first_; }
  std::string describe() const { return format("rows by {}", size_); }

  /// The fold over the row of what `term` makes of its elements. If the lanes lie along the row,
  /// that is a scalar.
  Vector fold(Fn fn, DType type, function_ref<Vector(Vector)> term) {
    Vector total = walk({identity(k_, fn, type, first_.lanes)}, fn == Fn::Add,
                        [&](const Point& at, Vectors old) {
                          return Vectors{apply(fn, {old[0], term(k_.load(x_, at))})};
                        })[0];
    if (llvm::is_contained(along_, first_.axis)) {
      Vector lanes = total;
      total = lanes.lane(0);
      for (int lane = 1; lane < lanes.lanes(); ++lane)
        total = apply(fn, {total, lanes.lane(lane)});
    }
    if (size_ == 1)
      return total;
    int array = k_.shared(total, groupSize_);
    k_.storeShared(array, k_.local(), total);
    k_.barrier();
    for (int64_t half = size_ / 2; half > 0; half /= 2) {
      k_.when(member_ < half, [&] {
        k_.storeShared(
            array, k_.local(),
            apply(fn, {k_.loadShared(array, k_.local()), k_.loadShared(array, k_.local() + half)}));
      });
      k_.barrier();
    }
    return k_.loadShared(array, k_.local() - member_);
  }

  /// The same, with as many lanes as the row's elements have.
  Vector foldForAll(Fn fn, function_ref<Vector(Vector)> term) {
    Vector total = fold(fn, computeType(x_.type), term);
    return total.lanes() == first_.lanes ? total : total.broadcast(first_.lanes);
  }

  void storeEach(function_ref<Vector(Vector)> result) {
    k_.when(active_, [&] {
      walk({}, false, [&](const Point& at, const Vectors&) {
        k_.store(at, result(k_.load(x_, at)));
        return Vectors();
      });
    });
  }

  void storeOnce(Vector result) {
    k_.when(active_ & equal(member_, 0),
            [&] { k_.store({first_.at, first_.axis, result.lanes()}, result); });
  }

private:
  Point placed(Point point, const Axes& axes, const Indices& steps) const {
    for (auto [axis, step] : llvm::zip(axes, steps))
      point.at[axis] = step * (axis == point.axis ? point.lanes : 1);
    return point;
  }

  Vectors walk(const Vectors& initial, bool adds,
               function_ref<Vectors(const Point&, Vectors)> body) {
    Size rounds = ceilDiv(product(steps_), Size(size_));
    k_.spend(rounds, rounds * 16);
    auto round = [&](Index step, Vectors old) {
      return body(placed(first_, along_, k_.unflatten(steps_, step)), std::move(old));
    };
    return adds ? k_.sum(member_, product(steps_), size_, initial, round)
                : k_.loop(member_, k_.size(product(steps_)), size_, initial, round);
  }

  Kernel& k_;
  Operand x_;
  Axes along_, across_;
  Shape steps_;
  /// The row's first element.
  Point first_;
  int64_t size_ = 1, groupSize_ = 1;
  Index member_;
  Condition active_ = true;
};

} // namespace

std::string schedule(Kernel& k, ReduceOp op) {
  Team team(k, op.getInput(), op.getAxes().vec());
  DType type = computeType(dtypeOf(op));
  team.storeOnce(team.fold(op.getFn(), type, [&](Vector x) { return x.convert(type); }));
  return team.describe();
}

std::string schedule(Kernel& k, SoftmaxOp op) {
  Team team(k, op.getInput(), {int64_t(op.getAxis())});
  Vector largest = team.foldForAll(Fn::Max, [](Vector x) { return x; });
  Vector sum = team.foldForAll(Fn::Add, [&](Vector x) { return expFlushed(x - largest); });
  Vector scale = sum.like(1) / sum;
  team.storeEach([&](Vector x) { return expFlushed(x - largest) * scale; });
  return team.describe();
}

std::string schedule(Kernel& k, NormalizeOp op) {
  Team team(k, op.getInput(), {int64_t(op.getAxis())});
  Vector count = Vector::of(k, computeType(dtypeOf(op)), k.size(sizeOf(op, op.getAxis())))
                     .broadcast(team.first().lanes);
  Vector total = team.foldForAll(Fn::Add, [](Vector x) { return x; });
  // Equal elements must equal their mean, or the scale would magnify the difference.
  Vector mean = total.type() == DType::F32 ? exactQuotient(total, count) : total / count;
  Vector squares = team.foldForAll(Fn::Add, [&](Vector x) { return (x - mean) * (x - mean); });
  Vector scale = count.like(1) / sqrt(squares / count + op.getEpsilon().convertToDouble());
  team.storeEach([&](Vector x) { return (x - mean) * scale; });
  return team.describe();
}

} // namespace wherry::gpu
