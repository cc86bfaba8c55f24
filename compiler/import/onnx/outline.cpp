#include "compiler/import/outline.h"

#include "compiler/import/onnx/model.h"
#include "compiler/import/onnx/operators.h"

#include <onnx/onnx-ml.pb.h>

#include <set>

namespace wherry {
namespace {

using Key = std::pair<std::string, std::string>;

Key keyOf(const std::string& domain, const std::string& name) {
  return {domain == "ai.onnx" ? "" : domain, name};
}

std::string elementName(int number) {
  std::optional<DType> type = dtypeNumbered(number);
  return type ? std::string(nameOf(*type))
              : llvm::StringRef(onnx::TensorProto::DataType_Name(number)).lower();
}

std::string typeName(const onnx::TypeProto& type) {
  switch (type.value_case()) {
  case onnx::TypeProto::kSequenceType:
    return format("sequence({})", typeName(type.sequence_type().elem_type()));
  case onnx::TypeProto::kOptionalType:
    return format("optional({})", typeName(type.optional_type().elem_type()));
  case onnx::TypeProto::kMapType:
    return format("map({}, {})", elementName(type.map_type().key_type()),
                  typeName(type.map_type().value_type()));
  case onnx::TypeProto::kSparseTensorType:
    return format("sparse({})", elementName(type.sparse_tensor_type().elem_type()));
  default: return elementName(type.tensor_type().elem_type());
  }
}

void countNodes(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes,
                std::map<Key, int64_t>& counts) {
  for (const onnx::NodeProto& node : nodes) {
    ++counts[keyOf(node.domain(), node.op_type())];
    for (const onnx::AttributeProto& attribute : node.attribute())
      if (attribute.has_g())
        countNodes(attribute.g().node(), counts);
  }
}

/// The labels of the ZipMap that gives `name`, if one does.
std::vector<std::string> keysOf(const onnx::GraphProto& graph, std::string name) {
  std::vector<std::string> keys;
  for (const onnx::NodeProto& node : llvm::reverse(graph.node())) {
    if (node.input_size() != 1 || !llvm::is_contained(node.output(), name))
      continue;
    if (node.op_type() == "Identity")
      name = node.input(0);
    else if (node.op_type() == "ZipMap")
      for (const onnx::AttributeProto& labels : node.attribute()) {
        llvm::append_range(keys, labels.strings());
        for (int64_t label : labels.ints())
          keys.push_back(std::to_string(label));
      }
  }
  return keys;
}

} // namespace

Outline::Port portOf(const onnx::ValueInfoProto& value) {
  Outline::Port port{value.name(), typeName(value.type())};
  const onnx::TypeProto::Tensor& tensor =
      (value.type().has_optional_type() ? value.type().optional_type().elem_type() : value.type())
          .tensor_type();
  if (!tensor.has_shape())
    return port;
  auto& shape = port.shape.emplace();
  for (const auto& dim : tensor.shape().dim())
    if (dim.has_dim_value() && dim.dim_value() >= 0)
      shape.emplace_back(dim.dim_value());
    else
      shape.emplace_back(dim.dim_param());
  return port;
}

Outline outlineOfOnnx(const Path& path, std::string_view contents) {
  OnnxModel parsed(path, contents, {});
  const onnx::ModelProto& model = parsed.proto();
  Outline outline;
  outline.producer =
      llvm::StringRef(model.producer_name() + " " + model.producer_version()).trim().str();

  std::set<std::string> constants;
  for (const onnx::TensorProto& initializer : model.graph().initializer())
    constants.insert(initializer.name());
  for (const onnx::ValueInfoProto& input : model.graph().input())
    if (!constants.contains(input.name()))
      outline.inputs.push_back(portOf(input));
  for (const onnx::ValueInfoProto& output : model.graph().output())
    outline.outputs.emplace_back(portOf(output)).keys = keysOf(model.graph(), output.name());

  std::map<Key, int64_t> counts;
  std::set<Key> defined;
  countNodes(model.graph().node(), counts);
  for (const onnx::FunctionProto& function : model.functions()) {
    countNodes(function.node(), counts);
    defined.insert(keyOf(function.domain(), function.name()));
  }
  for (const auto& [key, count] : counts) {
    const onnx_import::Operator* op = onnx_import::findOperator(key.first, key.second);
    outline.operators.push_back(
        {key.second, key.first, count, defined.contains(key) || (op && op->import)});
  }
  return outline;
}

} // namespace wherry
