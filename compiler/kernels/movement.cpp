// The anchors that make or move elements without arithmetic.
#include "compiler/kernels/map.h"
#include "compiler/kernels/schedules.h"

namespace wherry {

using namespace graph;

namespace {

void copyInto(Kernel& k, Epilogue out, const View& source) {
  size_t view = out.addSource(source);
  forEachVector(k, out, [&](const Epilogue& at, int64_t axis, Lanes lanes) {
    at.store(axis, lanes, at.load(view, axis, lanes));
  });
}

} // namespace

std::string schedule(Kernel& k, IotaOp op, const Epilogue& out) {
  int lanes = k.lanes();
  k.tiles(countOf(op), lanes, [&](Index at, Index count) {
    Vector steps = Vector::integers(k, DType::I64, axesBetween(0, lanes));
    out.at(0, at).store(0, {lanes, count}, Vector::of(k, DType::I64, at).broadcast(lanes) + steps);
  });
  return "iota";
}

std::string schedule(Kernel& k, SizesOp op, const Epilogue& out) {
  Shape values = op.getValues();
  for (auto [at, value] : llvm::enumerate(values)) {
    Vector element = value.isConstant() ? Vector::integers(k, dtypeOf(op), value.constant())
                                        : Vector::of(k, dtypeOf(op), k.size(value));
    out.at(axesBetween(0, rankOf(op)), at).store(View::kNoAxis, 1, element);
  }
  return "sizes";
}

std::string schedule(Kernel& k, PadOp op, const Epilogue& out) {
  View fill = k.view(op.getFill(), {shapeOf(op), Shape(rankOf(op), 0)});
  Shape before = op.getBefore(), sizes = shapeOf(op.getInput());
  // Peel off the two borders of each axis in turn; the input is what is left.
  Epilogue inside = out;
  for (int axis = 0; axis < rankOf(op); ++axis) {
    auto part = [&](const Size& start, const Size& count) {
      return inside.rearranged(
          [&](const Layout& layout) { return layout.every(axis, start, 1, count); });
    };
    Size end = before[axis] + sizes[axis];
    copyInto(k, part(0, before[axis]), fill);
    copyInto(k, part(end, sizeOf(op, axis) - end), fill);
    inside = part(before[axis], sizes[axis]);
  }
  copyInto(k, inside, k.view(op.getInput()));
  return "pad";
}

std::string schedule(Kernel& k, GatherOp op, const Epilogue& out) {
  Epilogue with = out;
  View input = k.view(op.getInput());
  Index step = input.stride(op.getAxis());
  input.layout.strides[op.getAxis()] = 0;
  size_t data = with.addSource(input), indices = with.addSource(k.view(op.getIndices()));

  Size length = sizeOf(op.getInput(), op.getAxis());
  const Tensor* known = constantOf(op.getIndices());
  bool inRange = known && llvm::all_of(known->toIntegers(), [&](int64_t index) {
                   return index >= 0 && index < length.range().low;
                 });
  auto positionAt = [&](const Pointer& pointer) {
    Vector index = pointer.load();
    if (inRange)
      return index.toIndex();
    Vector size = Vector::of(k, index.type(), k.size(length)), zero = index.like(0);
    index = select(index < zero, index + size, index);
    Vector outside = (index < zero) | (size <= index);
    k.when(outside.toCondition(), [&] { k.fail("an index is out of range"); });
    return select(outside, zero, index).toIndex();
  };

  forEachVector(k, with, [&](const Epilogue& at, int64_t axis, Lanes lanes) {
    const View &from = at.views()[data], &chosen = at.views()[indices];
    if (chosen.stride(axis).is(0)) {
      Pointer row = from.pointer() + positionAt(chosen.pointer()) * step;
      at.store(axis, lanes, row.load(lanes, from.stride(axis)));
      return;
    }
    Vectors elements;
    for (int lane = 0; lane < lanes.width; ++lane) {
      Index along = min(lanes.count - 1, lane);
      Index position = positionAt(chosen.pointer() + along * chosen.stride(axis));
      elements.push_back((from.pointer() + along * from.stride(axis) + position * step).load());
    }
    at.store(axis, lanes, Vector::assemble(elements));
  });
  return "gather";
}

} // namespace wherry
