#pragma once

#include "base/module/module_info.h"
#include "base/options/import.h"
#include "compiler/graph/ops.h"

namespace wherry {

/// Adds the model in a file, whose kind is told by its content, to `module` as a graph.
Graph importModel(mlir::ModuleOp module, const Path& path, const ImportOptions& options);

/// The inputs that importModel() would give the graph.
std::vector<TensorInfo> importInputs(const Path& path, const ImportOptions& options);

} // namespace wherry
