// Pools and depthwise convolutions. Lanes are channels, and an invocation makes a run of pixels
// along the last axis, whose windows overlap, so that it loads each input of a row of taps once.
#include "base/error.h"
#include "compiler/emit/functions.h"
#include "compiler/gpu/contraction.h"
#include "compiler/gpu/schedules.h"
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

/// Of a GPU's registers, those that a row of taps may fill with its inputs, weights and totals.
constexpr int64_t kMostLive = 48;

/// How many of a row's `pixels` one invocation makes. `lines` invocations lie across the rows.
int64_t chooseRun(const Kernel& k, const Window& window, int64_t unrolled, const Size& pixels,
                  const Size& lines) {
  int64_t stride = window.strides.back(), most = k.gpu().software ? 8 : 4;
  if (unrolled <= stride || window.dilations.back() != 1)
    return 1;
  auto isHeavy = [&](int64_t run) {
    return 4 * ((run - 1) * stride + 2 * unrolled + run) > kMostLive;
  };
  auto isIdle = [&](int64_t run) {
    return lines.estimate() * ceilDiv(pixels.estimate(), run) < fullLaunchOf(k.gpu());
  };
  while (most > 1 && !k.gpu().software && (isHeavy(most) || isIdle(most)))
    --most;
  Dims runs;
  for (int64_t run : {most, most / 2, most * 2, int64_t{1}, int64_t{2}, int64_t{4}})
    runs.push_back(evenShare(pixels, std::max<int64_t>(run, 1)));
  return k.choices().pick("pixels", runs);
}

std::string scheduleWindow(Kernel& k, Operation* op, const Fold& fold) {
  const Window window = windowOf(op);
  Value input = op->getOperand(0);
  Shape inputs = shapeOf(input), outputs = shapeOf(op->getResult(0));
  int64_t spatial = window.rank(), last = spatial + 1;
  int64_t unrolled = window.taps.back() <= kMostUnrolled ? window.taps.back() : 1;
  int lanes = k.lanesFor(outputs[1]);
  bool byWords = prefersWholeWords(k, 1, lanes);
  lanes = byWords ? 1 : lanes;
  int64_t run = byWords ? 1
                        : chooseRun(k, window, unrolled, outputs[last],
                                    floorDiv(product(std::span(outputs).first(last)), lanes));
  Shape loopedTaps(window.taps.begin(), window.taps.end()), grid = outputs;
  if (unrolled == window.taps.back())
    loopedTaps.back() = 1;
  grid[last] = ceilDiv(outputs[last], Size(run));
  DType type = computeType(dtypeOf(op->getResult(0)));
  Operand x = isa<ConvOp>(op) ? asFactor(k.operand(input)) : k.operand(input);

  auto totalsFrom = [&](const Point& point) {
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
    return fold.adds ? k.sum(0, product(loopedTaps), 1, totals, row)
                     : k.loop(0, k.size(product(loopedTaps)), 1, totals, row);
  };
  if (byWords) {
    storeWholeWords(k, [&](const Point& point) { return totalsFrom(point)[0]; });
    k.spend((product(loopedTaps) + 1) * 4, window.tapCount() * 8);
    return "window by words";
  }
  Axes order = join(join({0}, axesBetween(2, last + 1)), {1});
  k.forEachPoint(grid, order, 1, lanes, [&](Point point) {
    point.at[last] = point.at[last] * run;
    forEachRow(k, totalsFrom(point), 1, [&](Index pixel, ArrayRef<Vector> total) {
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
  // One window over the whole image is a reduction, whose few results take teams to fill a device.
  Window window = windowOf(op);
  Axes spatial = axesBetween(2, rankOf(op));
  if (!k.gpu().software && llvm::all_of(spatial, [&](int64_t axis) {
        return sizeOf(op, axis) == 1 && window.before[axis - 2] == 0 &&
               window.dilations[axis - 2] == 1 &&
               sizeOf(op.getInput(), axis) == window.taps[axis - 2];
      }))
    return scheduleFold(k, op.getFn(), spatial);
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
