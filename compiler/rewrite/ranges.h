// Bounds on the elements of integer tensors.
#pragma once

#include "compiler/graph/ops.h"

namespace wherry::graph {

/// The values of a type. Those of 64 bits are cut short, and mean that nothing is known.
Range rangeOf(DType type);
inline bool holds(const Range& outer, const Range& inner) {
  return outer.low <= inner.low && inner.high <= outer.high;
}

/// What the operations just before `value` show of its elements.
Range rangeOf(Value value);

} // namespace wherry::graph
