// Where the last bit of a float matters: a comparison, a rounding or a conversion to integers turns
// the least error into a whole step.
#pragma once

#include "compiler/graph/ops.h"

namespace wherry::graph {

/// Whether `x` reaches such an operation. The search ends at a product, which has errors of its
/// own.
bool feedsDecision(Value x);

} // namespace wherry::graph
