// An ONNX file, parsed.
#pragma once

#include "base/compile_options.h"
#include "compiler/import/onnx/importer.h"

namespace wherry {

class OnnxModel {
public:
  OnnxModel(Path path, std::string_view contents);

  /// Initializers that are also listed as inputs are constants, and are left out.
  std::vector<TensorInfo> inputs(const CompileOptions& options) const;
  Graph import(mlir::ModuleOp module, const CompileOptions& options) const;

private:
  Path path_;
  std::shared_ptr<onnx::ModelProto> proto_;
};

} // namespace wherry
