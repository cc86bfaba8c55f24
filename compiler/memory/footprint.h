// What a layer asks of memory, for reports. No decision of the compiler's rests on these.
#pragma once

#include "compiler/graph/ops.h"

#include <llvm/ADT/DenseMap.h>

namespace wherry {

/// The bytes of a layer's operands and of its result, each counted once, over all rounds of the
/// loops around it. A size that depends on data counts as none.
Size movedBytesOf(graph::LayerOp layer);

/// For each layer, the bytes of the planned arena buffers that are alive while it runs. It is
/// defined in arena.cpp, which knows the lifetimes.
llvm::DenseMap<Operation*, Size> liveBytesOf(Graph graph);

} // namespace wherry
