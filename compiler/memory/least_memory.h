// The stages that trade the plain order of a model for a smaller arena. The first two act on a
// microcontroller, or once fitArena() has had the graph.
#pragma once

#include "compiler/graph/ops.h"
#include "compiler/target/target.h"

namespace wherry::graph {

/// Puts a fused graph's layers in the order with the lowest peak that a search finds.
void orderLayers(Graph graph, const Processor& processor);

/// Makes a layer write over an operand that it reads element by element, and is the last to read.
/// The graph has its layouts.
void workInPlace(Graph graph, const Processor& processor);

/// Runs as little of a fused graph in bands as brings its arena within `limit`, or throws with the
/// least that it can be. `measure` gives the whole arena of a copy that has its layouts.
void fitArena(Graph graph, const Processor& processor, int64_t alignment, int64_t limit,
              llvm::function_ref<std::optional<int64_t>(Graph)> measure);

bool savesMemory(Graph graph, const Processor& processor);

} // namespace wherry::graph
