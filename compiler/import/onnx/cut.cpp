#include "compiler/import/onnx/cut.h"

#include "base/options/asked_shape.h"
#include "compiler/import/onnx/order.h"

#include <onnx/onnx-ml.pb.h>

namespace wherry::onnx_import {
namespace {

const onnx::ValueInfoProto* describedAs(const onnx::GraphProto& graph, const std::string& name) {
  for (const auto* list : {&graph.input(), &graph.output(), &graph.value_info()})
    for (const onnx::ValueInfoProto& tensor : *list)
      if (tensor.name() == name &&
          (list == &graph.input() || tensor.type().tensor_type().elem_type() != 0))
        return &tensor;
  return nullptr;
}

/// Where nothing is known, --shape must say what it is.
onnx::ValueInfoProto describe(const std::string& name, const std::optional<TensorInfo>& known,
                              const ImportOptions& options) {
  onnx::ValueInfoProto tensor;
  tensor.set_name(name);
  onnx::TypeProto::Tensor& type = *tensor.mutable_type()->mutable_tensor_type();
  AskedShape asked =
      options.shapes.contains(name) ? unpackShape(options.shapes.at(name)) : AskedShape();
  type.set_elem_type(static_cast<int>(known ? known->type : asked.type.value_or(DType::F32)));
  if (!known)
    return tensor;
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (const Size& size : known->shape) {
    onnx::TensorShapeProto::Dimension& dim = *shape.add_dim();
    if (size.isConstant())
      dim.set_dim_value(size.constant());
    else if (size.asSymbol() && !size.isLate())
      dim.set_dim_param(size.asSymbol()->name);
  }
  return tensor;
}

} // namespace

Network networkOf(const onnx::GraphProto& graph) {
  Network network;
  for (const onnx::NodeProto& node : graph.node()) {
    network.nodes.push_back({tensorsReadBy(node), {node.output().begin(), node.output().end()}});
    std::erase(network.nodes.back().reads, "");
    std::erase(network.nodes.back().gives, "");
  }
  std::set<std::string> constants;
  for (const onnx::TensorProto& initializer : graph.initializer())
    constants.insert(initializer.name());
  for (const onnx::ValueInfoProto& input : graph.input())
    if (!constants.contains(input.name()))
      network.inputs.push_back(input.name());
  for (const onnx::ValueInfoProto& output : graph.output())
    network.outputs.push_back(output.name());
  return network;
}

void cutGraph(onnx::GraphProto& graph, const ImportOptions& options,
              llvm::function_ref<std::optional<TensorInfo>(const std::string&)> infer) {
  Cut cut = cutNetwork(networkOf(graph), options);
  google::protobuf::RepeatedPtrField<onnx::ValueInfoProto> inputs, outputs;
  for (const std::string& name : cut.inputs) {
    const onnx::ValueInfoProto* described = describedAs(graph, name);
    std::optional<TensorInfo> inferred;
    if (!described || !described->type().tensor_type().has_shape())
      inferred = infer(name);
    onnx::ValueInfoProto& input = *inputs.Add();
    input = described && !inferred ? *described : describe(name, inferred, options);
    // An optional that is there is simply its element.
    if (input.type().has_optional_type() && !options.cutInputs.empty())
      *input.mutable_type() = onnx::TypeProto(input.type().optional_type().elem_type());
  }
  for (const std::string& name : cut.outputs)
    outputs.Add()->set_name(name);
  // A custom operator's outputs may be described only there.
  graph.mutable_value_info()->MergeFrom(graph.output());
  graph.mutable_input()->Swap(&inputs);
  graph.mutable_output()->Swap(&outputs);
  // The importer visits only the nodes that the outputs need. One may be needed for another result.
  for (onnx::NodeProto& node : *graph.mutable_node())
    for (std::string& name : *node.mutable_output())
      if (llvm::is_contained(cut.inputs, name))
        name += " (before the cut)";
}

} // namespace wherry::onnx_import
