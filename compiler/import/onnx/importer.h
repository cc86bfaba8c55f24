#pragma once

#include "base/module/module_info.h"
#include "base/options/import.h"
#include "compiler/graph/ops.h"

namespace onnx {
class ModelProto;
}

namespace wherry {

/// `file` is the model's own, beside which its external weights are.
Graph importGraph(mlir::ModuleOp module, const onnx::ModelProto& model, const Path& file,
                  const std::vector<TensorInfo>& inputs, const ImportOptions& options);

} // namespace wherry
