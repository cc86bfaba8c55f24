// A file of MLIR as a model. A function on tensors becomes a graph like any other. One on scalars
// and memrefs is compiled as it is written: its graph has only the inputs and the outputs' shapes.
#pragma once

#include "base/module/module_info.h"
#include "base/options/import.h"
#include "compiler/graph/ops.h"

namespace wherry {

/// Whether a file holds MLIR's bytecode, or text that starts as MLIR does or is named as it is.
bool isMlir(const Path& path, std::string_view contents);

Graph importMlir(mlir::ModuleOp module, const Path& path, std::string_view contents,
                 const ImportOptions& options);
std::vector<TensorInfo> mlirInputs(const Path& path, std::string_view contents,
                                   const ImportOptions& options);

/// Whether `graph` only stands for a function that is compiled as it is written.
bool isHandwritten(Graph graph);

} // namespace wherry
