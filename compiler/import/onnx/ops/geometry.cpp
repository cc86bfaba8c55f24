#include "compiler/import/onnx/ops/geometry.h"

namespace wherry::onnx_import {

Geometry::Geometry(Node& node, Value x, Value filter)
    : inputs(pick(shapeOf(x), axesBetween(2, rankOf(x)))) {
  size_t rank = inputs.size();
  std::optional<Dims> taps;
  if (filter)
    taps = knownSizes("the filter's size", pick(shapeOf(filter), axesBetween(2, rankOf(filter))));
  window = {node.extents("kernel_shape", rank, 1, taps),
            node.extents("strides", rank, 1, Dims(rank, 1)),
            node.extents("dilations", rank, 1, Dims(rank, 1))};
  if (taps && *taps != window.taps)
    throw Error(format("kernel_shape is {}, but the filter is {}", toString(window.taps),
                       toString(shapeOf(filter))));
  autoPad = node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
  Dims pads = node.extents("pads", 2 * rank, 0, Dims(2 * rank, 0));
  if (autoPad != "NOTSET")
    pads.assign(2 * rank, 0);
  window.before.assign(pads.begin(), pads.begin() + rank);
  after.assign(pads.begin() + rank, pads.end());
}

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

} // namespace wherry::onnx_import
