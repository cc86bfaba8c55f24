// From a Program's MLIR to LLVM IR.
#pragma once

#include <memory>

namespace llvm {
class LLVMContext;
class Module;
} // namespace llvm
namespace mlir {
class ModuleOp;
}

namespace wherry {

/// Rewrites `code` into the LLVM dialect, in place, and translates that.
std::unique_ptr<llvm::Module> lowerToLlvm(mlir::ModuleOp code, llvm::LLVMContext& context);

} // namespace wherry
