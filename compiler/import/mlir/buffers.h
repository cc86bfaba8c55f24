// The memory of a function on memrefs. A module has no heap and no writable data of its own: all
// that it writes is an output, or lies in the caller's arena or on the stack.
#pragma once

#include "compiler/import/mlir/signature.h"

namespace wherry::mlir_import {

/// Inlines all calls, and marks each memref argument of the entry as an input if it is read and as
/// an output if it is written, unless the file has marked it.
void markAccess(mlir::ModuleOp module);

struct Allocation {
  Shape shape;
  Size bytes;
};

/// Turns what the entry allocates into further arguments, which are to lie in the arena.
std::vector<Allocation> hoistAllocations(Function entry, const Signature& signature);

/// Writes each memref.copy that is not of one run of bytes as loops, since it would need a library.
void expandCopies(mlir::ModuleOp module);

} // namespace wherry::mlir_import
