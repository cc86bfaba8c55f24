// From a Program's MLIR to LLVM IR.
#pragma once

#include "compiler/backend/cpu/machine.h"

namespace mlir {
class ModuleOp;
}

namespace wherry {

/// Rewrites `code` into the LLVM dialect, in place, and translates that.
std::unique_ptr<llvm::Module> lowerToLlvm(mlir::ModuleOp code, Machine& machine);

} // namespace wherry
