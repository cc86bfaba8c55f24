// The methods of a module keep one copy of a weight only if they all pack it alike.
#pragma once

#include "compiler/graph/ops.h"

namespace wherry::graph {

/// A schedule packs such a weight as it would for this many rows, however many it has.
constexpr int64_t kRowsOfSharedWeights = 96;
constexpr const char* kSharesWeights = "graph.shares_weights";

inline void shareWeights(Graph graph) {
  graph->setAttr(kSharesWeights, mlir::UnitAttr::get(graph.getContext()));
}

/// Whether `value` is a constant that another method may use too.
inline bool isSharedWeight(Value value) {
  return constantOf(value) &&
         value.getDefiningOp()->getParentOfType<Graph>()->hasAttr(kSharesWeights);
}

} // namespace wherry::graph
