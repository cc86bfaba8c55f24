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
  /// As importNodes().
  graph::Values importInto(graph::Builder& g, const std::map<std::string, Value>& given,
                           const std::vector<std::string>& wanted) const {
    return importNodes(g, *proto_, path_, given, wanted);
  }

  /// To be edited before it is imported.
  onnx::ModelProto& proto() { return *proto_; }

private:
  /// What importing the nodes before a tensor shows it to be.
  std::optional<TensorInfo> infer(const std::string& tensor) const;

  Path path_;
  std::shared_ptr<onnx::ModelProto> proto_;
  ImportOptions options_;
};

} // namespace wherry
