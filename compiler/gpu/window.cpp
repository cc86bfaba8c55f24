// Pools and depthwise convolutions. Lanes are channels, and an invocation makes a run of pixels
// along the last axis, whose windows overlap, so that it loads each input of a row of taps once.
#include "base/error.h"
#include "compiler/emit/functions.h"
#include "compiler/gpu/schedules.h"
#include "compiler/gpu/tiling.h"
#include "compiler/kernels/any_device.h"

namespace wherry::gpu {

using namespace graph;

namespace {

/// A row of more taps than this is not unrolled.
constexpr int64_t kMostUnrolled = 7;

struct Fold {
  /// What the input reads as outside its edges, and what the fold starts from.
  Tensor outside, initial;
  bool adds;
  /// (total, input, channel, tap's indices) -> total
  std::function<Vector(Vector, Vector, Index, const Indices&)> step;
};

std::string scheduleWindow(Kernel& k, Operation* op, const Fold& fold) {
  const Window window = windowOf(op);
  Value input = op->getOperand(0);
  Shape inputs = shapeOf(input), outputs = shapeOf(op->getResult(0));
  int64_t spatial = window.rank(), last = spatial + 1;
  int64_t unrolled = window.taps.back() <= kMostUnrolled ? window.taps.back() : 1;
  int64_t run = chooseRun(k, window, unrolled, outputs[last]);
  Shape loopedTaps(window.taps.begin(), window.taps.end()), grid = outputs;
  if (unrolled == window.taps.back())
    loopedTaps.back() = 1;
  grid[last] = ceilDiv(outputs[last], Size(run));
  int lanes = k.lanesFor(outputs[1]);
  DType type = computeType(dtypeOf(op->getResult(0)));
  Operand x = isa<ConvOp>(op) ? asFactor(k.operand(input)) : k.operand(input);

  Axes order = join(join({0}, axesBetween(2, last + 1)), {1});
  k.forEachPoint(grid, order, 1, lanes, [&](Point point) {
    point.at[last] = point.at[last] * run;
    auto row = [&](Index number, Vectors totals) {
      Indices tap = k.unflatten(loopedTaps, number);
      for (int64_t column = 0; column < unrolled; ++column) {
        for (int64_t pixel = 0; pixel < run; ++pixel) {
          // Equal loads are merged later, so equal places must be written alike.
          Indices at = point.at, exact = tap;
          at[last] = at[last] + pixel;
          exact.back() = exact.back() + column;
          Condition inside = true;
          for (int64_t axis = 0; axis < spatial; ++axis) {
            Index index = at[2 + axis] = inputAt(k, window, axis, at[2 + axis], exact[axis]);
            Size reached = 2 + axis == last ? grid[last] * run : outputs[2 + axis];
            if (!window.staysInside(axis, inputs[2 + axis], reached))
              inside = inside & isBelow(index, k.size(inputs[2 + axis]));
          }
          Vector value = k.load(x, select(inside, k.offset(x, at), 0), 1, lanes).convert(type);
          totals[pixel] = fold.step(totals[pixel],
                                    select(inside, value, constantVector(k, fold.outside, lanes)),
                                    point.at[1], exact);
        }
      }
      return totals;
    };
    Vectors totals(run, constantVector(k, fold.initial, lanes));
    totals = fold.adds ? k.sum(0, product(loopedTaps), 1, totals, row)
                       : k.loop(0, k.size(product(loopedTaps)), 1, totals, row);
    forEachRow(k, totals, 1, [&](Index pixel, ArrayRef<Vector> total) {
      Point to = point;
      to.at[last] = to.at[last] + pixel;
      k.when(exactDiv(outputs[last], run) ? true : to.at[last] < k.size(outputs[last]),
             [&] { k.store(to, total[0]); });
    });
  });
  k.spend(product(loopedTaps) + run, window.tapCount() * run * lanes);
  return format("window {}x{}", run, lanes);
}

} // namespace

std::string schedule(Kernel& k, PoolOp op) {
  Tensor nothing = identityOf(op.getFn(), dtypeOf(op));
  return scheduleWindow(
      k, op,
      {nothing, nothing, op.getFn() == Fn::Add, [&](Vector total, Vector x, Index, const Indices&) {
         return apply(op.getFn(), {total, x});
       }});
}

std::string scheduleDepthwise(Kernel& k, ConvOp op) {
  Operand filter = asFactor(k.operand(op.getFilter(), join(axesBetween(1, rankOf(op)), {0})));
  int64_t fill = op.getFill();
  auto step = [&](Vector total, Vector x, Index channel, const Indices& tap) {
    return fma(x, k.load(filter, {join({channel, 0}, tap), 0, x.lanes()}).convert(x.type()), total);
  };
  return scheduleWindow(
      k, op,
      {Tensor::fromIntegers(dtypeOf(op), {}, {&fill, 1}), Tensor(dtypeOf(op), {}), true, step});
}

} // namespace wherry::gpu
