#pragma once

#include "base/module/module_info.h"
#include "base/options/import.h"
#include "compiler/rewrite/builder/builder.h"

namespace onnx {
class ModelProto;
}

namespace wherry {

/// `file` is the model's own, beside which its external weights are.
Graph importGraph(mlir::ModuleOp module, const onnx::ModelProto& model, const Path& file,
                  const std::vector<TensorInfo>& inputs, const ImportOptions& options);

/// Adds the nodes that give the tensors `wanted` to a graph that is being built, which then needs
/// computeInFloat32. `given` has the model's inputs.
graph::Values importNodes(graph::Builder& g, const onnx::ModelProto& model, const Path& file,
                          const std::map<std::string, Value>& given,
                          const std::vector<std::string>& wanted);

} // namespace wherry
