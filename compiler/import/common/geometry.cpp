#include "compiler/import/common/geometry.h"

namespace wherry::graph {

void Geometry::splitPadding(size_t axis, const Size& total) {
  window.before[axis] = autoPad == "SAME_UPPER" ? floorDiv(total, 2) : total - floorDiv(total, 2);
  after[axis] = total - window.before[axis];
}

void Geometry::slide(Builder& g, bool roundsUp) {
  for (auto [axis, size] : llvm::enumerate(inputs)) {
    Size stride = window.strides[axis];
    if (padsToSame()) {
      outputs.push_back(ceilDiv(size, stride));
      splitPadding(axis, max((outputs.back() - 1) * stride + window.span(axis) - size, 0));
      continue;
    }
    Size room = size + window.before[axis] + after[axis] - window.span(axis);
    // A window that rounding up adds must still start inside the input or the padding before it.
    outputs.push_back(
        roundsUp ? min(ceilDiv(room, stride) + 1, ceilDiv(size + window.before[axis], stride))
                 : floorDiv(room, stride) + 1);
    g.requireAtLeast(
        outputs.back(), 1,
        format("a window of {} does not fit in {}", toString(window.taps), toString(inputs)));
  }
}

Exprs Geometry::tapCoordinates(Builder& g, const Window& window, const Shape& taps,
                               const Shape& outputs) {
  Exprs rows = coordinatesOf(iota(g, product(taps)).along(0, 2), taps);
  Exprs columns = coordinatesOf(iota(g, product(outputs)), outputs);
  for (auto [axis, row] : llvm::enumerate(rows))
    row = row * window.dilations[axis] - window.before[axis] + columns[axis] * window.strides[axis];
  return rows;
}

} // namespace wherry::graph
