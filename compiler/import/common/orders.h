// Putting the elements of an array in another order.
#pragma once

#include "compiler/rewrite/builder/expr.h"

namespace wherry::graph {

struct DistinctRows {
  Expr firsts; ///< Where each first appears.
  Expr groups; ///< Which of them each row is.
};

/// Those of a matrix, in ascending order or else in that of their appearance.
DistinctRows distinctRows(const Expr& rows, bool ascending);

/// Reverses the start of each sequence. `lengths` has an entry for each position along `batch`.
Expr reversedUpTo(const Expr& x, const Expr& lengths, int64_t time, int64_t batch);

} // namespace wherry::graph
