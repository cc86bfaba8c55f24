// What CPU and GPU schedules share. `K` is either's Kernel, which has its own way to get a size.
#pragma once

#include "compiler/emit/emitter.h"
#include "compiler/emit/functions.h"
#include "compiler/graph/window.h"
#include "compiler/memory/merge.h"

#include <numeric>

namespace wherry {

/// A part's result, given its anchor's. `load` reads what is outside it; `compute` applies a map.
inline Vector finishPart(Emitter& k, const graph::Part& part, Vector anchor, int lanes,
                         function_ref<Vector(Value)> load,
                         function_ref<Vector(graph::MapOp, ArrayRef<Vector>)> compute) {
  llvm::SmallDenseMap<Value, Vector> values;
  auto valueOf = [&](Value x) {
    if (!values.contains(x))
      values[x] = graph::scalarOf(x) ? constantVector(k, *graph::constantOf(x), lanes) : load(x);
    return values[x];
  };
  for (Operation& op : part.operations) {
    auto map = dyn_cast<graph::MapOp>(op);
    Vector result = map ? compute(map, llvm::map_to_vector(map.getInputs(), valueOf)) : anchor;
    values[op.getResult(0)] = result;
  }
  return valueOf(part.result);
}

/// Indices into an axis. One that is out of range fails the run, and counts as 0 until then.
class Positions {
public:
  Positions(Value indices, const Size& length) : length_(length) {
    const Tensor* known = graph::constantOf(indices);
    inRange_ = known && llvm::all_of(known->toIntegers(), [&](int64_t index) {
                 return index >= 0 && index < length.range().low;
               });
  }

  template <typename K>
  Index checked(K& k, Vector index, function_ref<void()> fail) const {
    if (inRange_)
      return index.toIndex();
    Vector size = Vector::of(k, index.type(), k.size(length_)), zero = index.like(0);
    index = select(index < zero, index + size, index);
    Vector outside = (index < zero) | (size <= index);
    k.when(outside.toCondition(), fail);
    return select(outside, zero, index).toIndex();
  }

private:
  Size length_;
  bool inRange_;
};

/// The input that a tap of an output reads, along a spatial axis.
template <typename K>
Index inputAt(K& k, const graph::Window& window, size_t axis, Index output, Index tap) {
  return output * window.strides[axis] - k.size(window.before[axis]) + tap * window.dilations[axis];
}

/// A transposed convolution's outputs at one position modulo the stride, a phase, all use the same
/// few taps, and are an ordinary convolution of the input with those. So no multiplication by an
/// inserted zero is made. This is a phase along one axis.
struct Phase {
  Index firstTap, before;
  int64_t tapStep = 1, dilation = 1;
};

inline Phase phaseOf(const graph::Window& window, size_t axis, Index offset) {
  int64_t stride = window.strides[axis], dilation = window.dilations[axis];
  int64_t common = std::gcd(stride, dilation), step = stride / common, inverse = 0;
  while ((inverse * dilation - common) % stride != 0)
    ++inverse;
  // The first tap solves tap * dilation = offset + before, modulo the stride. An Index that is
  // divided may not be negative, so whole strides are added and taken off again.
  int64_t before = window.before[axis].constant(), lift = dilation + std::abs(before);
  Index shift = offset + before + lift * stride, first = shift / common % step * inverse % step;
  return {select(equal(shift % common, 0), first, window.taps[axis]),
          lift - (shift - first * dilation) / stride, step, -dilation / common};
}

} // namespace wherry
