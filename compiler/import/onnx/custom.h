// ONNX nodes that --custom binds to the user's C functions.
#pragma once

#include "base/options/import.h"
#include "compiler/rewrite/builder/builder.h"

namespace onnx {
class GraphProto;
class NodeProto;
class ValueInfoProto;
} // namespace onnx

namespace wherry::onnx_import {

class CustomNodes {
public:
  CustomNodes(const ImportOptions& options, const Path& file) : options_(options), file_(file) {}

  /// Takes note of the types and shapes that a graph gives its tensors.
  void learnTensors(const onnx::GraphProto& graph);
  /// And of what the names of the main graph's dimensions stand for.
  void learnDimensions(const onnx::GraphProto& graph, const std::vector<TensorInfo>& inputs);

  bool isBound(const onnx::NodeProto& node) const;
  graph::Values import(graph::Builder& g, const onnx::NodeProto& node,
                       const graph::Values& inputs) const;

private:
  std::optional<TensorInfo> described(const std::string& name) const;

  const ImportOptions& options_;
  const Path& file_;
  std::map<std::string, const onnx::ValueInfoProto*> tensors_;
  std::map<std::string, Size> dimensions_;
};

} // namespace wherry::onnx_import
