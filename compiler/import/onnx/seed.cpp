#include "compiler/import/onnx/seed.h"

#include "io/onnx_tensor.h"

#include <llvm/ADT/StringMap.h>
#include <onnx/onnx-ml.pb.h>

#include <bit>

namespace wherry::onnx_import {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

constexpr std::string_view kRandomOperators[] = {
    "Bernoulli",        "Dropout",       "Multinomial",      "RandomNormal",
    "RandomNormalLike", "RandomUniform", "RandomUniformLike"};

bool mayDraw(const onnx::NodeProto& node) {
  return (node.domain().empty() || node.domain() == "ai.onnx") &&
         llvm::is_contained(kRandomOperators, node.op_type());
}

std::optional<uint64_t> ownSeed(const onnx::NodeProto& node) {
  for (const onnx::AttributeProto& attribute : node.attribute())
    if (attribute.name() == "seed")
      return attribute.has_i() ? attribute.i() : std::bit_cast<uint32_t>(attribute.f());
  return std::nullopt;
}

struct Survey {
  void add(const onnx::GraphProto& graph) {
    for (const onnx::TensorProto& initializer : graph.initializer())
      constants[initializer.name()] = &initializer;
    add(graph.node());
  }

  void add(const Nodes& nodes) {
    for (const onnx::NodeProto& node : nodes) {
      if (mayDraw(node))
        candidates.push_back(&node);
      if ((node.op_type() == "Cast" || node.op_type() == "Identity") && node.input_size() == 1 &&
          node.output_size() == 1)
        constants.insert({node.output(0), constants.lookup(node.input(0))});
      for (const onnx::AttributeProto& attribute : node.attribute())
        if (attribute.has_g())
          add(attribute.g());
        else if (attribute.has_t() && node.op_type() == "Constant" && node.output_size() == 1)
          constants[node.output(0)] = &attribute.t();
    }
  }

  /// Whether an input is a constant that is not zero, if it is a scalar that the file holds.
  std::optional<bool> isSet(const onnx::NodeProto& node, int at) const {
    const onnx::TensorProto* tensor = constants.lookup(node.input(at));
    if (!tensor || tensor->external_data_size() > 0 ||
        llvm::any_of(tensor->dims(), [](int64_t size) { return size != 1; }))
      return std::nullopt;
    return decodeTensor(*tensor, {}).getDouble(0) != 0;
  }

  /// Nearly every Dropout is idle, and must not cost its model a state.
  bool draws(const onnx::NodeProto& node) const {
    return node.op_type() != "Dropout" ||
           (node.input_size() > 2 && isSet(node, 2) == true && isSet(node, 1) != false);
  }

  llvm::StringMap<const onnx::TensorProto*> constants;
  std::vector<const onnx::NodeProto*> candidates;
};

} // namespace

std::optional<TensorInfo> seedInputOf(const onnx::ModelProto& model) {
  Survey survey;
  survey.add(model.graph());
  for (const onnx::FunctionProto& function : model.functions())
    survey.add(function.node());
  std::vector<const onnx::NodeProto*>& nodes = survey.candidates;
  std::erase_if(nodes, [&](auto* node) { return !survey.draws(*node); });
  if (nodes.empty())
    return std::nullopt;
  return graph::seedInput(llvm::all_of(nodes, [](auto* node) { return ownSeed(*node); }));
}

void addKey(const onnx::NodeProto& node, const std::string& prefix,
            std::optional<graph::RandomKeys>& keys, graph::Values& inputs) {
  if (!mayDraw(node))
    return;
  inputs.resize(kKeyInput);
  if (keys && node.output_size() > 0)
    inputs.push_back(keys->next(prefix + node.output(0), ownSeed(node)));
}

} // namespace wherry::onnx_import
