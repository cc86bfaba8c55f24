#pragma once

#include "base/compile_options.h"
#include "base/module_info.h"
#include "compiler/graph/ops.h"

namespace onnx {
class ModelProto;
}

namespace wherry {

/// `file` is the model's own, beside which its external weights are.
Graph importGraph(mlir::ModuleOp module, const onnx::ModelProto& model, const Path& file,
                  const std::vector<TensorInfo>& inputs, const CompileOptions& options);

} // namespace wherry
