#pragma once

#include "compiler/emit/emitter.h"

namespace wherry {

/// Handing out tasks and waiting for them takes about a microsecond, and moves data between caches.
constexpr double kLeastParallelCycles = 12000;

/// Marks the constant that stands for the worker's number, first in the body of a parallel loop.
constexpr const char* kWorkerMark = "wherry.worker";

/// Moves each parallel loop into a wherry_task of its own, and hands that to the call's
/// parallel_for. It is a separate step so that equal kernels can be found while each is one
/// function.
void outlineParallelLoops(mlir::func::FuncOp function, const Processor& processor);

} // namespace wherry
