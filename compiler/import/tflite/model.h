// A TFLite model from outside: which subgraph is compiled, and its inputs and outputs.
#pragma once

#include "base/module/module_info.h"
#include "base/options/import.h"
#include "compiler/graph/ops.h"

namespace wherry {

bool isTflite(std::string_view contents);

/// The inputs at the shapes that `options` ask for, and then those that carry state.
std::vector<TensorInfo> tfliteInputs(const Path& path, std::string_view contents,
                                     const ImportOptions& options);

Graph importTflite(mlir::ModuleOp module, const Path& path, std::string_view contents,
                   const ImportOptions& options);

} // namespace wherry
