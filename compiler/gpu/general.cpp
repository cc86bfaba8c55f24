// The general kernel: an invocation works out one element of the result, or four neighbours, by
// itself. No two write the same place, so even a scatter keeps the order of its updates.
#include "compiler/emit/functions.h"
#include "compiler/emit/sums.h"
#include "compiler/gpu/schedules.h"
#include "compiler/memory/arena.h"
#include "compiler/memory/place.h"
#include "compiler/memory/state.h"

namespace wherry::gpu {

using namespace graph;

namespace {

/// Scatter and top compare every pair of something. Beyond this many pairs the CPU's way wins.
constexpr int64_t kMostPairs = 1 << 24;

void requireFewPairs(const Size& pairs) {
  if (!pairs.isConstant() || pairs.constant() > kMostPairs)
    throw Unsupported{"works in sequence"};
}

Indices with(Indices at, int64_t axis, Index position) {
  at[axis] = position;
  return at;
}

/// The vector of what `element` gives for each lane's own indices.
Vector laneByLane(const Point& point, function_ref<Vector(const Indices&)> element) {
  Vectors scalars{element(point.at)};
  for (int lane = 1; lane < point.lanes; ++lane)
    scalars.push_back(element(with(point.at, point.axis, point.at[point.axis] + lane)));
  return Vector::assemble(scalars);
}

/// Gives an invocation to each of the first `count` places along `axis` of each line of `x`.
void forEachOfLines(Kernel& k, Value x, int64_t axis, const Size& count,
                    function_ref<void(const Point&)> body) {
  Shape shape = shapeOf(x);
  shape[axis] = count;
  k.forEachPoint(shape, memoryOrder(shape, placeOf(x).strides), axis, 1, body);
}

/// The result holds the input already. An invocation makes the updates of one line, in order.
std::string scatterInPlace(Kernel& k, ScatterOp op) {
  int64_t axis = op.getAxis();
  Size count = sizeOf(op.getIndices(), axis), length = sizeOf(op, axis);
  if (!upperBound(count) && countOf(op) == length)
    throw Unsupported{"works in sequence"};
  Operand updates = k.operand(op.getUpdates());
  forEachOfLines(k, k.layer(), axis, 1, [&](const Point& line) {
    k.loop(k.size(count), [&](Index number) {
      Indices from = with(line.at, axis, number);
      Point to{with(line.at, axis, k.position(op.getIndices(), from, length))};
      Vector value = k.load(updates, {from});
      k.when(0 < k.size(length), [&] {
        k.store(to,
                op.getFn() ? apply(*op.getFn(), {k.load(k.operand(k.layer()), to), value}) : value);
      });
    });
  });
  k.spend(count, count * 4);
  return "scatter in place";
}

} // namespace

std::string scheduleMaps(Kernel& k) {
  k.forEachResult(true, [&](const Point& point) { k.store(point); });
  return "map";
}

std::string schedule(Kernel& k, IotaOp op) {
  // A position fits a word, and many devices have no int64.
  bool onlyCast = llvm::all_of(op->getUsers(), [](Operation* user) {
    auto map = dyn_cast<MapOp>(user);
    return map && map.getFn() == Fn::Cast;
  });
  k.forEachResult(false, [&](const Point& point) {
    k.store(point, Vector::of(k, onlyCast ? DType::I32 : DType::I64, point.at[0]));
  });
  return "iota";
}

std::string schedule(Kernel& k, SizesOp op) {
  Shape values = op.getValues();
  // The graph requires the sizes to fit their type.
  if (dtypeOf(op) != DType::I32 && llvm::any_of(values, [](const Size& value) {
        return value.range().low < INT32_MIN || value.range().high > INT32_MAX;
      }))
    throw Unsupported{"a size needs more than 32 bits"};
  k.forEachResult(false, [&](const Point& point) {
    Index position = k.offset({.strides = denseStrides(shapeOf(op))}, point.at), chosen = 0;
    for (auto [at, value] : llvm::enumerate(values))
      chosen = select(equal(position, at), k.size(value), chosen);
    k.store(point, Vector::of(k, dtypeOf(op), chosen));
  });
  return "sizes";
}

std::string schedule(Kernel& k, PadOp op) {
  Shape before = op.getBefore(), sizes = shapeOf(op.getInput());
  Operand x = k.operand(op.getInput());
  k.forEachResult(true, [&](const Point& point) {
    Vector fill = scalarOf(op.getFill()) ? constantVector(k, *constantOf(op.getFill()), 1)
                                         : k.load(k.operand(op.getFill()), Point());
    auto read = [&](Indices at, int lanes) {
      Condition inside = true;
      for (size_t axis = 0; axis < at.size(); ++axis) {
        at[axis] = at[axis] - k.size(before[axis]);
        if (before[axis] != 0 || sizes[axis] != sizeOf(op, axis))
          inside = inside & isBelow(at[axis], k.size(sizes[axis]));
      }
      return k.choose(inside, [&] { return Vectors{k.load(x, {at, point.axis, lanes})}; },
                      {fill.broadcast(lanes)})[0];
    };
    bool whole = point.lanes == 1 ||
                 (before[point.axis] == 0 && sizes[point.axis] == sizeOf(op, point.axis));
    k.store(point, whole ? read(point.at, point.lanes)
                         : laneByLane(point, [&](const Indices& at) { return read(at, 1); }));
  });
  return "pad";
}

std::string schedule(Kernel& k, GatherOp op) {
  int64_t axis = op.getAxis();
  Operand x = k.operand(op.getInput()), indices = k.operand(op.getIndices());
  Size length = sizeOf(op.getInput(), axis);
  k.forEachResult(true, [&](const Point& point) {
    auto read = [&](const Indices& at, int lanes) {
      Index position = k.position(op.getIndices(), at, length);
      return k.choose(
          0 < k.size(length),
          [&] { return Vectors{k.load(x, {with(at, axis, position), point.axis, lanes})}; },
          {Vector::constant(k, x.type, lanes, 0)})[0];
    };
    bool whole = point.lanes == 1 || (point.axis != axis && indices.strides[point.axis] == 0);
    k.store(point, whole ? read(point.at, point.lanes)
                         : laneByLane(point, [&](const Indices& at) { return read(at, 1); }));
  });
  return "gather";
}

std::string schedule(Kernel& k, ScatterOp op) {
  if (stateWrittenBy(k.layer()))
    return scatterInPlace(k, op);
  int64_t axis = op.getAxis();
  Size count = sizeOf(op.getIndices(), axis);
  requireFewPairs(countOf(op) * count);
  Operand x = k.operand(op.getInput()), updates = k.operand(op.getUpdates());
  k.forEachResult(false, [&](const Point& point) {
    auto update = [&](Index number, const Vectors& before) {
      Indices at = with(point.at, axis, number);
      Condition here = equal(k.position(op.getIndices(), at, sizeOf(op, axis)), point.at[axis]);
      Vector value = k.load(updates, {at});
      return Vectors{
          select(here, op.getFn() ? apply(*op.getFn(), {before[0], value}) : value, before[0])};
    };
    k.store(point, k.loop(0, k.size(count), 1, {k.load(x, point)}, update)[0]);
  });
  k.spend(count, count * 4);
  return "scatter";
}

std::string schedule(Kernel& k, TopOp op) {
  int64_t axis = op.getAxis();
  Size length = sizeOf(op.getInput(), axis);
  Operand x = k.operand(op.getInput());
  auto isWorse = [&](Vector a, Vector b) {
    if (!op.getLargest())
      std::swap(a, b);
    return ((a < b) | (isNan(b) & equal(a, a))).toCondition();
  };
  auto word = [&](Index value) { return Vector::of(k, DType::I32, value); };
  k.spend(length, length * 4);
  if (sizeOf(op, axis) == 1) {
    forEachOfLines(k, op.getInput(), axis, 1, [&](const Point& point) {
      Vectors best = k.loop(
          1, k.size(length), 1, {k.load(x, point), word(0)}, [&](Index at, const Vectors& old) {
            Vector value = k.load(x, {with(point.at, axis, at)});
            Condition better = isWorse(old[0], value);
            return Vectors{select(better, value, old[0]), select(better, word(at), old[1])};
          });
      k.store(point, best[1].convert(DType::I64));
    });
    return "best";
  }
  // Each element counts those that precede it, which is its place.
  requireFewPairs(countOf(op.getInput()) * length);
  forEachOfLines(k, op.getInput(), axis, length, [&](const Point& point) {
    Vector own = k.load(x, point);
    Vectors ahead = k.loop(0, k.size(length), 1, {word(0)}, [&](Index at, const Vectors& count) {
      Vector other = k.load(x, {with(point.at, axis, at)});
      Condition precedes = isWorse(own, other) | (!isWorse(other, own) & (at < point.at[axis]));
      return Vectors{count[0] + word(select(precedes, 1, 0))};
    });
    Index place = ahead[0].toIndex();
    k.when(place < k.size(sizeOf(op, axis)), [&] {
      k.store({with(point.at, axis, place)}, Vector::of(k, DType::I64, point.at[axis]));
    });
  });
  return "ranks";
}

std::string schedule(Kernel& k, AccumulateOp op) {
  int64_t axis = op.getAxis();
  Operand x = k.operand(op.getInput());
  forEachOfLines(k, op.getInput(), axis, 1, [&](const Point& line) {
    foldRunning(
        k, op.getFn(), dtypeOf(op), k.size(sizeOf(op, axis)), {sizeOf(op, axis)},
        [&](Index at) { return k.load(x, {with(line.at, axis, at)}); },
        [&](Index at, Vector total) { k.store({with(line.at, axis, at)}, total); });
  });
  k.spend(sizeOf(op, axis), sizeOf(op, axis) * 4);
  return "running";
}

} // namespace wherry::gpu
