// The entry function's arguments and results as a model's inputs and outputs.
#pragma once

#include "base/module/module_info.h"
#include "base/options/import.h"
#include "compiler/import/mlir/source.h"

namespace wherry::mlir_import {

// The attributes by which a file says what types cannot; docs/mlir.md describes them.
constexpr const char* kNameMark = "wherry.name";
constexpr const char* kSizesMark = "wherry.sizes";
constexpr const char* kTypeMark = "wherry.type";
constexpr const char* kInputMark = "wherry.input";
constexpr const char* kOutputMark = "wherry.output";

/// The element type of a scalar, vector, tensor or memref. An index is an int64.
DType elementsOf(mlir::Type type);

struct Port : TensorInfo {
  bool isInput = false, isOutput = false;
};

struct Signature {
  Signature() = default;
  /// Of a function on memrefs, markAccess() must have been called.
  Signature(Function entry, const ImportOptions& options);

  /// The shape of a result is known only if it is static.
  std::vector<Port> arguments, results;
  /// The arguments that a caller gives: frozen ones are left out.
  std::vector<TensorInfo> inputs;
};

bool isOnTensors(Function function);

} // namespace wherry::mlir_import
