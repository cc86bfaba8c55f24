// A dot-product instruction takes one kind of operand: unsigned bytes on x86, signed ones on Arm.
// Rather than convert a tensor that is of another kind, the layer that makes it writes that kind.
#pragma once

#include "compiler/graph/ops.h"

namespace wherry::graph {

/// What is added to a value to store it as `to`: 128 from int8 to uint8, and 0 to a wider type.
int64_t storageOffset(DType from, DType to);

/// The narrow `x`, plus its storageOffset, with the other sign or as int16. Others who read `x` are
/// made to read that, and convert it back.
Value storedAs(Value x, DType type);

/// What `x` was converted back from, or null.
Value restoredFrom(Value x);

} // namespace wherry::graph
