#include "compiler/import/onnx/refusals.h"

#include "compiler/import/common/ways_round.h"
#include "compiler/import/onnx/cut.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/import/outline.h"

#include <llvm/ADT/STLExtras.h>
#include <onnx/onnx-ml.pb.h>

namespace wherry::onnx_import {
namespace {

constexpr int kOldestOpset = 7;

/// Operators that give text for text. Any other is taken to give numbers, unless its attributes or
/// the model's notes on its tensors say otherwise.
constexpr std::string_view kKeepText[] = {"ArrayFeatureExtractor",
                                          "Compress",
                                          "Concat",
                                          "Expand",
                                          "Flatten",
                                          "Gather",
                                          "Identity",
                                          "Reshape",
                                          "Slice",
                                          "Split",
                                          "Squeeze",
                                          "StringConcat",
                                          "StringLower",
                                          "StringNormalizer",
                                          "StringSplit",
                                          "Tile",
                                          "Tokenizer",
                                          "Transpose",
                                          "Unsqueeze",
                                          "Where"};

bool keepsText(const onnx::NodeProto& node) {
  return llvm::is_contained(kKeepText, node.op_type()) ||
         llvm::any_of(node.attribute(), [](const onnx::AttributeProto& attribute) {
           return attribute.name() == "values_strings" ||
                  (attribute.name() == "to" && attribute.i() == onnx::TensorProto::STRING);
         });
}

bool holdsNumbers(const onnx::TypeProto& type) {
  return dtypeNumbered(type.tensor_type().elem_type()).has_value();
}

/// The results of every node that reads something other than numbers, from the inputs on.
std::set<std::string> madeFromOtherTypes(const onnx::GraphProto& graph, const Names& outputs) {
  std::set<std::string> others, made;
  for (const onnx::ValueInfoProto& value :
       llvm::concat<const onnx::ValueInfoProto>(graph.input(), graph.value_info()))
    if (value.has_type() && !holdsNumbers(value.type()))
      others.insert(value.name());
  auto nodes = llvm::make_pointer_range(graph.node());
  for (const onnx::NodeProto* node : runningOrder({nodes.begin(), nodes.end()}, outputs)) {
    if (llvm::none_of(tensorsReadBy(*node), [&](auto& name) { return others.contains(name); }))
      continue;
    made.insert(node->output().begin(), node->output().end());
    if (keepsText(*node))
      others.insert(node->output().begin(), node->output().end());
  }
  return made;
}

Error explain(const Outline::Port& input) {
  std::string name = quote(input.name);
  if (input.type == "string")
    return Error(format("input {} is text, and a module has only numbers", name),
                 "export the model without its tokenizer or its table of labels, and turn the text "
                 "into numbers in your program");
  if (input.type.ends_with(")"))
    return Error(format("input {} is of the type {}, and a module takes only plain tensors", name,
                        input.type),
                 "export the model with a tensor for each of its items");
  return Error(
      format("input {} has elements of the type {}, which no module has", name, quote(input.type)),
      "export the model with inputs of bools, integers or floats of 16 to 64 bits");
}

/// ONNX's converter gives the operand of such a node the wrong axes.
bool broadcastsAlongAxis(const onnx::NodeProto* node) {
  auto has = [&](const char* name) {
    return llvm::any_of(node->attribute(), [&](auto& each) { return each.name() == name; });
  };
  return has("broadcast") && has("axis");
}

} // namespace

void requireOpset(int64_t opset, const NodeList& nodes) {
  if (opset >= kOldestOpset && opset <= kNewestOpset)
    return;
  std::string hint = "export it again with opset 17";
  if (auto node = llvm::find_if(nodes, broadcastsAlongAxis); node != nodes.end())
    hint += format(", as onnx.version_converter misreads the broadcast of node {}",
                   quote(nodeName(**node)));
  else
    hint += format(", or convert it: python -c 'import onnx, sys; onnx.save(onnx.version_converter."
                   "convert_version(onnx.load(sys.argv[1]), {}), sys.argv[2])' OLD.onnx NEW.onnx",
                   opset < kOldestOpset ? kOldestOpset : kNewestOpset);
  throw Error(
      format("it uses opset {}, and Wherry reads {} to {}", opset, kOldestOpset, kNewestOpset),
      hint);
}

void refuseInput(const onnx::GraphProto& graph, const onnx::ValueInfoProto& input) {
  Network network = networkOf(graph);
  if (holdsNumbers(input.type().optional_type().elem_type())) {
    Names needed = cutNetwork(network, {.cutOutputs = network.outputs}).inputs;
    throw Error(format("input {} is optional, and a module takes the same inputs in every run",
                       quote(input.name())),
                format("to give it in every run, compile with{}; to leave it out, export the model "
                       "without it",
                       flagsFor("--inputs", needed)));
  }
  Outline::Port port = portOf(input);
  Error cause = explain(port);
  Blocked blocked(cause.what(), cause.hint());
  blocked.lost = madeFromOtherTypes(graph, network.outputs);
  blocked.network = std::move(network);
  // A table gives one number for each word, and a one-hot encoder more.
  if (port.shape && llvm::none_of(graph.node(), [](const onnx::NodeProto& node) {
        return node.op_type() == "OneHotEncoder";
      })) {
    for (auto& size : *port.shape)
      if (std::holds_alternative<std::string>(size))
        size = "";
    blocked.guesses = {{*port.shape, DType::I64}, {*port.shape}};
  }
  throw Blocked(std::move(blocked));
}

void refuseFittedGraph(const onnx::GraphProto& graph) {
  for (const onnx::NodeProto& node : graph.node())
    if (node.domain() == "com.microsoft.nchwc" || node.domain() == "com.ms.internal.nhwc" ||
        node.op_type() == "EPContext")
      throw Error(format("ONNX Runtime saved it after fitting it to one kind of processor: node {} "
                         "is {} of {}",
                         quote(nodeName(node)), quote(node.op_type()), quote(node.domain())),
                  "give the model that ONNX Runtime was given, or save that again for the CPU "
                  "with graph_optimization_level = ORT_ENABLE_BASIC");
}

} // namespace wherry::onnx_import
