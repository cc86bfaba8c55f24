// Bounds on the elements of integer tensors.
#pragma once

#include "compiler/graph/ops.h"

namespace wherry::graph {

/// The values of a type. Those of 64 bits are cut short, and mean that nothing is known.
Range rangeOf(DType type);
inline bool holds(const Range& outer, const Range& inner) {
  return outer.low <= inner.low && inner.high <= outer.high;
}
/// How far from 0 it goes.
inline int64_t reachOf(const Range& range) { return std::max(-range.low, range.high); }

/// What the operations just before `value` show of its elements.
Range rangeOf(Value value);
/// Of the results of a product with these constant weights, and of any part of their sums, where
/// its left operand is within `left` or 0.
Range rangeOfSums(Operation* product, const Tensor& weights, const Range& left);

/// What a convolution reads, its fill included. That is noted on it, for once its input comes from
/// a layer, only the type would tell.
void setLeftRange(ConvOp conv, const Range& range);
Range leftRangeOf(ConvOp conv);

} // namespace wherry::graph
