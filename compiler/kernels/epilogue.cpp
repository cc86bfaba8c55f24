#include "compiler/kernels/epilogue.h"

#include "compiler/emit/alignment.h"
#include "compiler/kernels/any_device.h"
#include "compiler/kernels/wide.h"

namespace wherry {

using namespace graph;

namespace {

/// A constant's elements in the order in which `output` is walked, so that its loads are
/// contiguous.
View reorderedConstant(Kernel& k, const Tensor& tensor, const Layout& output) {
  Axes order = memoryOrder(output.shape, output.strides);
  Shape shape(tensor.dims().begin(), tensor.dims().end());
  return {&k,
          k.constant(tensor.transposed(order)),
          {shape, densePlace(Storage::Weight, 0, shape, order).strides}};
}

} // namespace

Epilogue::Epilogue(Kernel& k, LayerOp layer)
    : Epilogue(k, layer, partsOf(layer).back(), k.view(layer)) {}

Epilogue::Epilogue(Kernel& k, LayerOp layer, const Part& part, View output)
    : k_(&k), layer_(layer), part_(part), views_{std::move(output)} {
  auto add = [&](Value operand) {
    if (operand.getParentBlock() == layer_.getBody() || scalarOf(operand) ||
        viewOf_.contains(operand))
      return;
    const Tensor* tensor = constantOf(operand);
    viewOf_[operand] =
        addSource(tensor ? reorderedConstant(*k_, *tensor, views_[0].layout) : k_->view(operand));
  };
  for (Operation& op : part_.operations)
    if (isa<MapOp>(op))
      llvm::for_each(op.getOperands(), add);
  add(part_.result);
}

int Epilogue::cost() const {
  int cost = views_.size();
  for (Operation& op : part_.operations)
    if (auto map = dyn_cast<MapOp>(op))
      cost += costOf(map.getFn());
  return cost;
}

size_t Epilogue::addSource(View source) {
  source.layout.shape = shape();
  views_.push_back(std::move(source));
  return views_.size() - 1;
}

Epilogue Epilogue::at(const Axes& axes, Index position) const {
  Epilogue moved = *this;
  for (View& view : moved.views_)
    view = view.at(axes, position);
  return moved;
}

Epilogue Epilogue::rearranged(function_ref<Layout(const Layout&)> change) const {
  Epilogue changed = *this;
  for (View& view : changed.views_)
    view.layout = change(view.layout);
  return changed;
}

Epilogue Epilogue::into(const Pointer& output) const {
  Epilogue moved = *this;
  moved.views_[0].data = output;
  return moved;
}

Vector Epilogue::load(size_t view, int64_t axis, Lanes lanes) const {
  auto found = preloaded_.find(view);
  return found != preloaded_.end() ? found->second : views_[view].load(axis, lanes);
}

void Epilogue::store(int64_t axis, Lanes lanes, Vector anchor) const {
  // Wide sums whose maps need narrower code are finished in pieces.
  if (k_->isa().wide && lanes.width == k_->isa().wide->lanes && !mapsSuitWideUnit(*k_, layer_)) {
    withStack(*k_, anchor.type(), lanes.width, [&](const Pointer& room) {
      room.store(anchor);
      int step = k_->lanes();
      k_->loop(0, lanes.count, step, [&](Index first) {
        Lanes piece(step, step == 1 ? 1 : min(lanes.count - first, step));
        at(axis, first).store(axis, piece, (room + first).load(step));
      });
    });
    return;
  }
  Vector result = finishPart(
      *k_, part_, anchor, lanes.width, [&](Value x) { return load(viewOf_.at(x), axis, lanes); },
      [](MapOp map, ArrayRef<Vector> operands) { return apply(map, operands); });
  views_[0].pointer().store(result, lanes, views_[0].stride(axis));
}

} // namespace wherry
