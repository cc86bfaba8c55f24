#include "compiler/graph/window.h"

#include <numeric>

namespace wherry::graph {

int64_t Window::tapCount() const {
  return std::accumulate(taps.begin(), taps.end(), int64_t{1}, std::multiplies());
}

Size Window::overhang(size_t axis, const Size& inputs, const Size& outputs) const {
  return (outputs - 1) * strides[axis] + std::max<int64_t>(span(axis), 1) - before[axis] - inputs;
}

bool Window::staysInside(size_t axis, const Size& inputs, const Size& outputs) const {
  return Size(std::min<int64_t>(span(axis) - 1, 0)).isAtLeast(before[axis]) &&
         Size(0).isAtLeast(overhang(axis, inputs, outputs));
}

bool Window::staysInside(const Shape& input, const Shape& output) const {
  return llvm::all_of(llvm::seq(rank()), [&](size_t axis) {
    return staysInside(axis, input[axis + 2], output[axis + 2]);
  });
}

Window windowOf(Operation* op) {
  auto withTaps = [](auto op, ArrayRef<int64_t> taps) {
    return Window{taps.vec(), op.getStrides().vec(), op.getDilations().vec(), op.getBefore()};
  };
  if (auto pool = dyn_cast<PoolOp>(op))
    return withTaps(pool, pool.getTaps());
  ArrayRef<int64_t> taps =
      cast<mlir::ShapedType>(op->getOperand(1).getType()).getShape().drop_front(2);
  if (auto conv = dyn_cast<ConvOp>(op))
    return withTaps(conv, taps);
  return withTaps(cast<ConvTransposeOp>(op), taps);
}

bool isDepthwise(ConvOp conv) {
  Size groups = int64_t(conv.getGroups());
  return groups != 1 && sizeOf(conv.getInput(), 1) == groups && sizeOf(conv, 1) == groups;
}

} // namespace wherry::graph
