#pragma once

#include "compiler/import/mlir/source.h"
#include "compiler/target/target.h"

namespace wherry::mlir_import {

/// Lowers functions that allocate nothing to the llvm dialect, with no call that leaves the module.
/// A memref argument becomes two pointers, an offset, its sizes and its strides.
void lowerFunctions(mlir::ModuleOp module, const Target& target);

/// Refuses code in the llvm dialect that LLVM cannot compile for the target.
void checkCompilable(mlir::ModuleOp module, const Target& target);

} // namespace wherry::mlir_import
