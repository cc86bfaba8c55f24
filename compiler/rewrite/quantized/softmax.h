// Softmax in integers: a table of powers, their sum, and one division for each row.
#pragma once

#include "compiler/rewrite/quantized/fixed_point.h"

namespace wherry::graph {

/// The softmax of `x` on `grid`. Null unless `x` is narrow integers with one positive scale.
Value integerSoftmax(Builder& g, const WeightedSum& x, int64_t axis, const Grid& grid);

} // namespace wherry::graph
