// Non-maximum suppression, which ends most detectors.
#pragma once

#include "compiler/rewrite/builder/expr.h"

namespace wherry::graph {

/// From boxes' numbers to a column for each: its two low edges, and then its two high ones.
using BoxesAt = llvm::function_ref<Expr(const Expr& numbers)>;

/// The numbers of up to `most` boxes that survive among those that are `eligible`, best first. An
/// eligible score is above minus infinity, unless all are eligible.
Expr survivors(BoxesAt boxesAt, const Expr& scores, const Expr& eligible, const Expr& overlap,
               const Size& most);

} // namespace wherry::graph
