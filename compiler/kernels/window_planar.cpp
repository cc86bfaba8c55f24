// Pools and depthwise convolutions of images that lie in planes, where lanes are pixels. A task is
// a stretch of one row of the result. It copies the rows that it reads between borders, so that no
// tap needs a test. A pool folds them into one as it does so, and so costs its window's height plus
// its width, and not their product.
#include "compiler/emit/functions.h"
#include "compiler/kernels/any_device.h"
#include "compiler/kernels/schedules.h"

namespace wherry {

using namespace graph;

namespace {

/// About how many inputs a stretch reads of a row.
constexpr int64_t kStretchInputs = 2048;
constexpr int64_t kMaxUnrolledTaps = 11;

class PlanarSchedule {
public:
  PlanarSchedule(Kernel& k, Operation* op)
      : k(k), window(windowOf(op)), fn(isa<PoolOp>(op) ? cast<PoolOp>(op).getFn() : Fn::Add),
        input(k.view(op->getOperand(0))), type(k.computedAs(dtypeOf(op->getResult(0)))),
        lanes(k.lanes()), last(window.rank() - 1), stride(window.strides[last]),
        rowTaps(window.taps.begin(), window.taps.end() - 1),
        outputs(shapeOf(op->getResult(0)).back()),
        stretch(roundUp(std::min(outputs.range().high, kStretchInputs / stride), int64_t{lanes})),
        pitch(roundUp(stretch * stride + window.span(last) + lanes, int64_t{lanes})) {
    if (auto conv = dyn_cast<ConvOp>(op))
      filter = k.view(conv.getFilter());
  }

  void emit(const Epilogue& out) {
    Axes lines = axesBetween(0, 2 + last);
    Shape grid = join(pick(out.shape(), lines), {ceilDiv(outputs, stretch)});
    int64_t work = heldRows() * window.taps[last] + product(rowTaps).constant() * stride;
    double cycles = double(product(out.shape()).estimate()) / lanes * (work + out.cost());
    k.parallel(k.size(product(grid)), cycles, [&](Index task) {
      std::vector<Index> cell = unflatten(k, grid, task);
      Epilogue line = out;
      for (int64_t axis : lines)
        line = line.at(axis, cell[axis]);
      Index first = cell.back() * stretch, end = min(first + stretch, k.size(outputs));
      Pointer rows = k.scratch(type, heldRows() * pitch);
      copyRows(rows, cell, first, ceilDiv(end - first, lanes) * lanes);
      k.tiles(first, end, outputs, lanes, [&](Index pixel, Index count) {
        Vector total = foldTaps(rows + (pixel - first) * stride, cell[1]);
        line.at(2 + last, pixel).store(2 + last, {lanes, count}, total);
      });
    });
  }

private:
  int64_t heldRows() const { return filter ? product(rowTaps).constant() : 1; }
  Vector nothing() const { return identity(k, fn, type, lanes); }

  /// What `pixels` outputs from `first` on read, of the line that `cell` names.
  void copyRows(const Pointer& rows, const std::vector<Index>& cell, Index first, Index pixels) {
    Index origin = inputAt(k, window, last, first, 0);
    Index read = (pixels - 1) * stride + window.span(last);
    Index begin = min(max(0 - origin, 0), read);
    Index end = max(min(k.size(input.layout.shape.back()) - origin, read), begin);
    Index whole = begin + (end - begin) / lanes * lanes;
    // The vectors that are cleared are those that are loaded next, which a CPU can forward.
    k.loop(heldRows(), [&](Index row) {
      auto clear = [&](Index at) { (rows + row * pitch + at).store(nothing()); };
      k.loop(0, begin, lanes, clear);
      k.loop(begin, read, lanes, clear);
    });
    k.loop(k.size(product(rowTaps)), [&](Index row) {
      View from = input.at(0, cell[0]).at(1, cell[1]);
      Condition inside = true;
      for (auto [axis, tap] : llvm::enumerate(unflatten(k, rowTaps, row))) {
        Index at = inputAt(k, window, axis, cell[2 + axis], tap);
        inside = inside & isBelow(at, k.size(input.layout.shape[2 + axis]));
        from = from.at(2 + axis, at);
      }
      auto copy = [&](Index at, Lanes part) {
        Pointer to = rows + (filter ? row * pitch : 0) + at;
        Vector x = from.at(2 + last, origin + at).load(2 + last, part).convert(type);
        x = part.all() ? x : select(firstLanes(k, lanes, part.count), x, nothing());
        to.store(filter ? x : apply(fn, {to.load(lanes), x}));
      };
      k.when(inside, [&] {
        k.loop(begin, whole, lanes, [&](Index at) { copy(at, lanes); });
        k.when(whole < end, [&] { copy(whole, {lanes, end - whole}); });
      });
    });
  }

  Vector foldTaps(const Pointer& corner, Index channel) {
    return k.loop(0, heldRows(), 1, {nothing()}, [&](Index row, Vectors total) {
      auto foldTap = [&](Index tap, const Vectors& old) {
        Vector x = (corner + row * pitch + tap * window.dilations[last]).load(lanes, stride);
        if (!filter)
          return Vectors{apply(fn, {old[0], x})};
        View weight = filter->at(0, channel).at(axesBetween(2, 2 + last), row).at(2 + last, tap);
        return Vectors{fma(x, weight.pointer().load(lanes, 0).convert(type), old[0])};
      };
      if (window.taps[last] > kMaxUnrolledTaps)
        return k.loop(0, window.taps[last], 1, total, foldTap);
      for (int64_t tap = 0; tap < window.taps[last]; ++tap)
        total = foldTap(tap, total);
      return total;
    })[0];
  }

  Kernel& k;
  const Window window;
  const Fn fn;
  const View input;
  const DType type; ///< Of what is folded.
  const int lanes;
  const int64_t last, stride;
  const Shape rowTaps; ///< Along each axis but the last.
  const Size outputs;
  const int64_t stretch, pitch;
  std::optional<View> filter;
};

} // namespace

std::string schedulePlanar(Kernel& k, Operation* op, const Epilogue& out) {
  PlanarSchedule(k, op).emit(out);
  return "window in planes";
}

} // namespace wherry
