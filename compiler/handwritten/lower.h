// A function on scalars and memrefs skips the graph, and goes to the back end as it is written.
#pragma once

#include "base/options/import.h"
#include "compiler/import/mlir/source.h"
#include "compiler/program.h"
#include "compiler/target/target.h"

namespace wherry {

/// The function that `graph` stands for, with the entry points that call it. `options` are those
/// that it was imported with.
Program lowerHandwritten(Graph graph, const Target& target, const ImportOptions& options);

namespace mlir_import {

/// Lowers functions that allocate nothing to the llvm dialect, with no call that leaves the module.
/// A memref argument becomes two pointers, an offset, its sizes and its strides.
void lowerFunctions(mlir::ModuleOp module, const Target& target);

/// Refuses code in the llvm dialect that LLVM cannot compile for the target.
void checkCompilable(mlir::ModuleOp module, const Target& target);

} // namespace mlir_import
} // namespace wherry
