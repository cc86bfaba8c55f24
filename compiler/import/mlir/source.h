// Reading a file of MLIR, and reporting faults at their place in it.
//
// Nothing in this folder includes the headers of linalg, tosa or tensor, which are slow to compile.
// Their operations are read by name, and upstream's passes are run by name.
#pragma once

#include "base/error.h"
#include "base/os/file.h"
#include "compiler/graph/ops.h"

#include <mlir/Interfaces/FunctionInterfaces.h>

namespace wherry::mlir_import {

using llvm::StringRef;
using Function = mlir::FunctionOpInterface;

/// An error that already says where it is.
class Located : public Error {
  using Error::Error;
};

/// Throws an error that starts with the file, line and name of the operation as it was written.
[[noreturn]] void refuse(mlir::Location where, const std::string& message, const std::string& hint);
[[noreturn]] inline void refuse(Operation* op, const std::string& message,
                                const std::string& hint) {
  refuse(op->getLoc(), message, hint);
}

inline StringRef nameOf(Operation* op) { return op->getName().getStringRef(); }
/// The name of the file's operation that `op` was made from.
std::string writtenName(Operation* op);
/// That name and its line: "linalg.matmul:12".
std::string nodeName(Operation* op);

template <typename Printable>
std::string textOf(const Printable& thing) {
  std::string text;
  llvm::raw_string_ostream(text) << thing;
  return text;
}

/// `root` and all inside it, outermost first. Unlike a walk, a loop over these may throw.
std::vector<Operation*> operationsIn(Operation* root);

/// Parses and verifies text or bytecode. An argument that the text names gets a `wherry.name`.
mlir::OwningOpRef<mlir::ModuleOp> parse(mlir::MLIRContext* context, const Path& path,
                                        std::string_view contents);

/// Finds the function to compile, marks it, and drops all that it does not use.
Function chooseEntry(mlir::ModuleOp module);
/// The function that chooseEntry() marked.
Function entryOf(mlir::ModuleOp module);

/// Runs upstream's passes, in the syntax of `mlir-opt --pass-pipeline`.
void runPasses(mlir::ModuleOp module, const std::string& pipeline, const std::string& hint);

} // namespace wherry::mlir_import
