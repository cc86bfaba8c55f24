// The stages that trade the plain order of a model for a smaller arena.
#pragma once

#include "compiler/graph/ops.h"
#include "compiler/target/target.h"

namespace wherry::graph {

/// Puts a fused graph's layers in the order with the lowest peak that a search finds.
void orderLayers(Graph graph);

/// Makes a layer write over an operand that it reads element by element, and is the last to read.
/// The graph has its layouts.
void workInPlace(Graph graph);

struct ArenaGoal {
  int64_t limit, alignment;
  /// Gives a fused graph its layouts, with whatever else the later stages do.
  llvm::function_ref<void(Graph)> finish;
  /// The whole arena of a finished graph, with the kernels' scratch space, if it has a bound.
  llvm::function_ref<std::optional<int64_t>(Graph)> measure;
};

/// Runs as little of a fused graph in bands as brings its arena within the limit, or throws with
/// the least that it can be.
void fitArena(Graph graph, const Processor& processor, const ArenaGoal& goal);

} // namespace wherry::graph
