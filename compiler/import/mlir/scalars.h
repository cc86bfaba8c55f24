// The operations of arith and math as the graph's element-wise functions.
#pragma once

#include "compiler/import/mlir/source.h"
#include "compiler/rewrite/builder/builder.h"

namespace wherry::mlir_import {

using graph::Builder;
using graph::Fn;
using graph::Values;

/// Whether applyScalar() knows the operation of this name.
bool isScalarFunction(StringRef name);
/// Whether LLVM would leave it to a C library.
bool needsLibrary(StringRef name);

/// What the operation `name` gives for each element of `operands`, which broadcast. `op` has its
/// attributes and its result's type.
Value applyScalar(Builder& g, StringRef name, Operation* op, ArrayRef<Value> operands);

/// `symbols` follow the dimensions in `variables`.
Value applyAffine(Builder& g, mlir::AffineExpr expression, ArrayRef<Value> variables,
                  size_t dimensions);

/// The same bits as an unsigned integer.
Value asUnsigned(Builder& g, Value x);

} // namespace wherry::mlir_import
