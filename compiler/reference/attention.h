// The attention primitive, a query at a time, so that a long sequence needs no matrix of scores.
#pragma once

#include "compiler/reference/estimate.h"

namespace wherry::reference {

Tensor attention(graph::AttentionOp op, ArrayRef<Tensor> operands);
/// With its error, if each term of a sum may be off by the share `unit`.
Estimate attention(graph::AttentionOp op, ArrayRef<Estimate> operands, double unit);

} // namespace wherry::reference
