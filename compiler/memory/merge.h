// Layers that follow one another can become one, so that what passes between them needs no buffer.
// The merged layer holds their operations in order. The graph has its layouts.
#pragma once

#include "compiler/graph/ops.h"

namespace wherry::graph {

/// What was one layer.
struct Part {
  llvm::iterator_range<mlir::Block::iterator> operations;
  Operation* anchor; ///< Null if there are only maps.
  Value result;
};

/// One, unless the layer was merged.
llvm::SmallVector<Part> partsOf(LayerOp layer);

/// The layer that makes `x`, if it has one anchor, and makes it for `user` alone in the arena.
LayerOp privateLayer(Value x, Operation* user);

/// `match` gives the layers that should merge with its argument, each read by the next, or none.
/// They are merged if the result `fits`.
void mergeLayers(Graph graph, llvm::function_ref<llvm::SmallVector<LayerOp>(LayerOp)> match,
                 llvm::function_ref<bool(LayerOp)> fits);

} // namespace wherry::graph
