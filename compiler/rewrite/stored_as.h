// A dot-product instruction takes one kind of operand: unsigned bytes on x86, signed ones on Arm.
// Rather than convert a tensor that is of another kind, the layer that makes it writes that kind.
#pragma once

#include "compiler/graph/ops.h"

namespace wherry::graph {

/// What is added to an 8-bit value to store it as `to`: 128 from signed to unsigned.
int64_t storageOffset(DType from, DType to);

/// The 8-bit `x`, plus its storageOffset, as the other 8-bit type or as int16. Others who read `x`
/// are made to read that, and convert it back.
Value storedAs(Value x, DType type);

/// What `x` was converted back from, or null.
Value restoredFrom(Value x);

} // namespace wherry::graph
