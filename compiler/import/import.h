#pragma once

#include "base/module/module_info.h"
#include "base/options/import.h"
#include "compiler/graph/ops.h"

namespace wherry {

class Pretrained;

/// The models that are open for the methods of one module, so that each weight is decoded once.
using OpenModels = std::map<Path, std::shared_ptr<Pretrained>>;

/// Adds the model in a file or a folder, whose kind is told by its content, to `module` as a graph.
Graph importModel(mlir::ModuleOp module, const Path& path, const ImportOptions& options,
                  OpenModels* open = nullptr);

/// The inputs that importModel() would give the graph.
std::vector<TensorInfo> importInputs(const Path& path, const ImportOptions& options);

} // namespace wherry
