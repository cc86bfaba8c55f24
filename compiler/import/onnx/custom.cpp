#include "compiler/import/onnx/custom.h"

#include "compiler/import/common/functions.h"
#include "io/onnx_tensor.h"

#include <wherry/abi.h>

#include <llvm/ADT/StringExtras.h>
#include <nlohmann/json.hpp>
#include <onnx/onnx-ml.pb.h>

namespace wherry::onnx_import {

using namespace graph;

namespace {

/// JSON's escapes and nothing else. Attributes hold any bytes, which a JSON library would refuse.
std::string jsonOf(const std::string& bytes) {
  std::string text = "\"";
  for (char c : bytes)
    text += uint8_t(c) < ' '        ? format("\\u{:04x}", int(c))
            : c == '"' || c == '\\' ? std::string{'\\', c}
                                    : std::string{c};
  return text + '"';
}

/// JSON has no words for what is not finite. strtod reads these.
std::string jsonOf(double x) {
  return std::isfinite(x) ? nlohmann::json(x).dump()
         : std::isnan(x)  ? "NaN"
         : x < 0          ? "-1e999"
                          : "1e999";
}
std::string jsonOf(std::integral auto x) { return std::to_string(x); }

std::string listOf(const auto& items) {
  auto texts = llvm::map_range(items, [](const auto& item) { return jsonOf(item); });
  return "[" + llvm::join(llvm::to_vector(texts), ",") + "]";
}

std::string valueOf(const onnx::AttributeProto& attribute, const Path& file) {
  switch (attribute.type()) {
  case onnx::AttributeProto::FLOAT: return jsonOf(attribute.f());
  case onnx::AttributeProto::INT: return jsonOf(attribute.i());
  case onnx::AttributeProto::STRING: return jsonOf(attribute.s());
  case onnx::AttributeProto::FLOATS: return listOf(attribute.floats());
  case onnx::AttributeProto::INTS: return listOf(attribute.ints());
  case onnx::AttributeProto::STRINGS: return listOf(attribute.strings());
  case onnx::AttributeProto::TENSOR: {
    Tensor tensor = decodeTensor(attribute.t(), file);
    if (tensor.type() == DType::U64)
      return listOf(std::span(tensor.data<uint64_t>(), tensor.count()));
    return isFloat(tensor.type()) ? listOf(tensor.toDoubles()) : listOf(tensor.toIntegers());
  }
  default:
    throw Error(format("its attribute {} is neither numbers nor text, so no function can take it",
                       quote(attribute.name())),
                "cut the graph around it, with --outputs and --inputs");
  }
}

} // namespace

void CustomNodes::learnTensors(const onnx::GraphProto& graph) {
  if (options_.functions.empty())
    return;
  for (const auto& tensor :
       llvm::concat<const onnx::ValueInfoProto>(graph.value_info(), graph.output()))
    if (tensor.type().tensor_type().has_shape())
      tensors_[tensor.name()] = &tensor;
}

void CustomNodes::learnDimensions(const onnx::GraphProto& graph,
                                  const std::vector<TensorInfo>& inputs) {
  for (const onnx::ValueInfoProto& declared : graph.input())
    if (auto input = std::ranges::find(inputs, declared.name(), &TensorInfo::name);
        input != inputs.end())
      for (auto [dim, size] : llvm::zip(declared.type().tensor_type().shape().dim(), input->shape))
        if (!dim.dim_param().empty())
          dimensions_.emplace(dim.dim_param(), size);
}

bool CustomNodes::isBound(const onnx::NodeProto& node) const {
  return options_.functions.contains(node.op_type());
}

std::optional<TensorInfo> CustomNodes::described(const std::string& name) const {
  auto found = tensors_.find(name);
  if (found == tensors_.end())
    return std::nullopt;
  const onnx::TypeProto::Tensor& stated = found->second->type().tensor_type();
  std::optional<DType> type = dtypeNumbered(stated.elem_type());
  if (!type || stated.shape().dim_size() > WHERRY_MAX_RANK)
    return std::nullopt;
  TensorInfo tensor{name, *type};
  for (const auto& dim : stated.shape().dim()) {
    if (dim.has_dim_value() && dim.dim_value() >= 0 && dim.dim_value() <= kMaxSymbolValue)
      tensor.shape.emplace_back(dim.dim_value());
    else if (dimensions_.contains(dim.dim_param()))
      tensor.shape.push_back(dimensions_.at(dim.dim_param()));
    else
      return std::nullopt;
  }
  return tensor;
}

Values CustomNodes::import(Builder& g, const onnx::NodeProto& node, const Values& inputs) const {
  const Function& function = options_.functions.at(node.op_type());
  std::vector<TensorInfo> outputs;
  for (const std::string& name : node.output()) {
    std::optional<TensorInfo> output = described(name);
    if (!output && function.likeInput && !inputs.empty() && inputs[0])
      output = {name, dtypeOf(inputs[0]), shapeOf(inputs[0])};
    if (!output)
      throw Error(
          format("the model does not say what type and shape its output {} has", quote(name)),
          format("if they are those of its first input, write --custom OP={},like-input; "
                 "otherwise add the tensor to the graph's value_info",
                 function.symbol));
    outputs.push_back(*output);
  }
  std::vector<std::string> settings;
  for (const onnx::AttributeProto& attribute : node.attribute())
    settings.push_back(jsonOf(attribute.name()) + ":" + valueOf(attribute, file_));
  return g.custom(numberOf(function, options_), "{" + llvm::join(settings, ",") + "}", inputs,
                  outputs);
}

} // namespace wherry::onnx_import
