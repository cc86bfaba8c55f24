// From opset 7 on, these are all the changes up to opset 13 that give a node another meaning.
#include "base/error.h"
#include "quantize/steps.h"

namespace wherry::quantize {
namespace {

/// An attribute that became an input.
struct Moved {
  std::string_view op;
  int64_t since;
  const char* attribute;
  int input;
};

constexpr Moved kMoved[] = {
    {"Clip", 11, "min", 1},       {"Clip", 11, "max", 2},       {"Dropout", 12, "ratio", 1},
    {"Pad", 11, "pads", 1},       {"Pad", 11, "value", 2},      {"ReduceSum", 13, "axes", 1},
    {"Slice", 10, "starts", 1},   {"Slice", 10, "ends", 2},     {"Slice", 10, "axes", 3},
    {"Split", 13, "split", 1},    {"Squeeze", 13, "axes", 1},   {"TopK", 10, "k", 1},
    {"Unsqueeze", 13, "axes", 1}, {"Upsample", 9, "scales", 1},
};

/// A lone float takes `type`.
Tensor tensorOf(const onnx::AttributeProto& attribute, DType type) {
  if (attribute.has_f())
    return Tensor::fromDoubles(type, {}, std::vector<double>{attribute.f()});
  if (attribute.has_i())
    return Tensor::fromIntegers(DType::I64, {1}, Dims{attribute.i()});
  if (attribute.floats_size() > 0)
    return Tensor::fromDoubles(
        DType::F32, {attribute.floats_size()},
        std::vector<double>(attribute.floats().begin(), attribute.floats().end()));
  return Tensor::fromIntegers(DType::I64, {attribute.ints_size()},
                              Dims(attribute.ints().begin(), attribute.ints().end()));
}

class Upgrade {
public:
  Upgrade(Draft& draft, const Types& types) : draft_(draft), types_(types), from_(draft.opset()) {}

  void run(onnx::GraphProto& graph) {
    Nodes nodes;
    nodes.Swap(graph.mutable_node());
    for (Node& node : nodes) {
      for (onnx::AttributeProto& attribute : *node.mutable_attribute())
        if (attribute.has_g())
          run(*attribute.mutable_g());
      moveAttributes(node);
      // Nothing has checked the nodes of a branch that is never taken.
      std::string op(node.input().empty() || node.output().empty() ? "" : operatorOf(node));
      if (op == "Upsample" || (op == "Resize" && from_ < 11))
        asResize(node);
      else if (op == "Scatter")
        node.set_op_type("ScatterElements");
      else if (op == "BatchNormalization")
        dropSpatial(node);
      if (op == "Softmax" || op == "LogSoftmax" || op == "Hardmax")
        addAlongOneAxis(graph, node);
      else
        *graph.add_node() = std::move(node);
    }
  }

private:
  void moveAttributes(Node& node) {
    auto known = types_.find(inputOf(node, 0));
    for (const Moved& moved : kMoved) {
      if (moved.op != operatorOf(node) || from_ >= moved.since)
        continue;
      std::optional<onnx::AttributeProto> attribute = takeAttribute(node, moved.attribute);
      if (!attribute)
        continue;
      while (node.input_size() <= moved.input)
        node.add_input();
      Tensor value = tensorOf(*attribute, known == types_.end() ? DType::F32 : known->second.type);
      node.set_input(moved.input, draft_.addConstant(node.name() + "/" + moved.attribute, value));
    }
  }

  static void asResize(Node& node) {
    node.set_op_type("Resize");
    node.add_input(inputOf(node, 1));
    node.set_input(1, "");
    setAttribute(node, "coordinate_transformation_mode", "asymmetric");
    setAttribute(node, "nearest_mode", "floor");
  }

  static void dropSpatial(Node& node) {
    if (integerAttribute(node, "spatial", 1) == 0)
      throw Error(format("node {} has spatial=0, which opset {} cannot say", quote(node.name()),
                         kLeastOpset),
                  "export the model again with opset 13 or later");
    takeAttribute(node, "spatial");
  }

  /// These worked over `axis` and every axis after it.
  void addAlongOneAxis(onnx::GraphProto& graph, Node& node) {
    int64_t axis = integerAttribute(node, "axis", 1);
    setAttribute(node, "axis", -1);
    std::string x = inputOf(node, 0), y = node.output(0);
    auto known = types_.find(x);
    if (axis == -1 || (known != types_.end() && axis + 1 == known->second.shape.size())) {
      *graph.add_node() = std::move(node);
      return;
    }
    auto add = [&](const char* op, const Names& inputs, const std::string& output) -> Node& {
      Node& added = *graph.add_node();
      added.set_op_type(op);
      added.mutable_input()->Add(inputs.begin(), inputs.end());
      added.add_output(output);
      added.set_name(draft_.freshName(y + "/" + op));
      return added;
    };
    std::string shape = draft_.freshName(x + "/shape"), rows = draft_.freshName(y + "/rows");
    node.set_input(0, draft_.freshName(x + "/rows"));
    node.set_output(0, rows);
    add("Shape", {x}, shape);
    setAttribute(add("Flatten", {x}, node.input(0)), "axis", axis);
    *graph.add_node() = std::move(node);
    add("Reshape", {rows, shape}, y);
  }

  Draft& draft_;
  const Types& types_;
  int64_t from_;
};

} // namespace

void upgradeOpset(Draft& draft, const Types& types) {
  if (draft.opset() >= kLeastOpset)
    return;
  if (!draft.model.functions().empty())
    throw Error(format("a model with functions of its own needs opset {} to be quantised, not {}",
                       kLeastOpset, draft.opset()),
                "export it again with a later opset, or inline them with onnx.inliner");
  Upgrade(draft, types).run(draft.graph());
  for (onnx::OperatorSetIdProto& opset : *draft.model.mutable_opset_import())
    if (opset.domain().empty() || opset.domain() == "ai.onnx")
      opset.set_version(kLeastOpset);
  draft.model.set_ir_version(
      std::max<int64_t>(draft.model.ir_version(), onnx::IR_VERSION_2020_5_8));
}

} // namespace wherry::quantize
