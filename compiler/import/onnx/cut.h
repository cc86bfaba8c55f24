// --inputs and --outputs on an ONNX model, which is edited before it is imported.
#pragma once

#include "base/module/module_info.h"
#include "compiler/import/common/cut.h"

#include <llvm/ADT/STLFunctionalExtras.h>

namespace onnx {
class GraphProto;
}

namespace wherry::onnx_import {

Network networkOf(const onnx::GraphProto& graph);

/// `infer` works out the type and shape of a tensor that the model does not describe, if it can.
void cutGraph(onnx::GraphProto& graph, const ImportOptions& options,
              llvm::function_ref<std::optional<TensorInfo>(const std::string&)> infer);

} // namespace wherry::onnx_import
