// A product of 16-bit integers may have sums that no int32 holds, and sums in 64 bits are many
// times slower. So it becomes a few products that fit: of parts of the depth, and of each byte of a
// 16-bit right operand. What reads their sum adds them up as it would any other terms.
#pragma once

#include "compiler/rewrite/quantized/affine.h"

namespace wherry::graph {

/// The real values that the conv, conv_transpose or matmul `op` gives for these operands, where
/// `scale` is that of its sums. Null if that would take too many pieces.
Value productInPieces(Builder& g, Operation* op, const Affine& left, const Affine& right,
                      Value scale);

} // namespace wherry::graph
