// For an operator that treats a cache differently if its past and its present may share a buffer.
#pragma once

#include "compiler/graph/ops.h"

namespace wherry::graph {

constexpr const char* kHasStates = "graph.has_states";

inline void noteThatItHasStates(Graph graph) {
  graph->setAttr(kHasStates, mlir::UnitAttr::get(graph.getContext()));
}

/// Whether `x` is an input of a model for which --state is given.
inline bool mayBeState(Value x) {
  return isa<mlir::BlockArgument>(x) && x.getParentBlock()->getParentOp()->hasAttr(kHasStates);
}

} // namespace wherry::graph
