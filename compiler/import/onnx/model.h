// An ONNX file, parsed.
#pragma once

#include "base/options/import.h"
#include "compiler/import/onnx/importer.h"

namespace wherry {

class OnnxModel {
public:
  OnnxModel(Path path, std::string_view contents, const ImportOptions& options);

  /// Initializers that are also listed as inputs are constants, and are left out.
  std::vector<TensorInfo> inputs() const;
  Graph import(mlir::ModuleOp module) const;

private:
  /// What importing the nodes before a tensor shows it to be.
  std::optional<TensorInfo> infer(const std::string& tensor) const;

  Path path_;
  std::shared_ptr<onnx::ModelProto> proto_;
  ImportOptions options_;
};

} // namespace wherry
