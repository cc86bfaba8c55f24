// For an operator that treats a cache differently if its past and its present may share a buffer.
#pragma once

#include "compiler/graph/ops.h"

namespace wherry::graph {

constexpr const char* kIsState = "graph.is_state";

inline void markAsState(Graph graph, unsigned input) {
  graph.setArgAttr(input, kIsState, mlir::UnitAttr::get(graph.getContext()));
}

/// Whether `x` is an input that --state names.
inline bool isState(Value x) {
  auto input = dyn_cast<mlir::BlockArgument>(x);
  auto graph = dyn_cast<Graph>(x.getParentBlock()->getParentOp());
  return input && graph && graph.getArgAttr(input.getArgNumber(), kIsState);
}

} // namespace wherry::graph
