// From opset 7 on, these are all the changes up to opset 21 that give a node another meaning.
#include "base/error.h"
#include "quantize/prepare.h"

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
    {"Clip", 11, "min", 1},
    {"Clip", 11, "max", 2},
    {"Dropout", 12, "ratio", 1},
    {"Pad", 11, "pads", 1},
    {"Pad", 11, "value", 2},
    {"ReduceSum", 13, "axes", 1},
    {"Slice", 10, "starts", 1},
    {"Slice", 10, "ends", 2},
    {"Slice", 10, "axes", 3},
    {"Split", 13, "split", 1},
    {"Squeeze", 13, "axes", 1},
    {"TopK", 10, "k", 1},
    {"Unsqueeze", 13, "axes", 1},
    {"Upsample", 9, "scales", 1},
    {"ReduceL1", 18, "axes", 1},
    {"ReduceL2", 18, "axes", 1},
    {"ReduceLogSum", 18, "axes", 1},
    {"ReduceLogSumExp", 18, "axes", 1},
    {"ReduceMax", 18, "axes", 1},
    {"ReduceMean", 18, "axes", 1},
    {"ReduceMin", 18, "axes", 1},
    {"ReduceProd", 18, "axes", 1},
    {"ReduceSumSquare", 18, "axes", 1},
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
  Upgrade(Draft& draft, const Types& types, int64_t to)
      : draft_(draft), types_(types), from_(draft.opset()), to_(to) {}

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
      else if (op == "Split" && passes(18) && inputOf(node, 1).empty())
        setAttribute(node, "num_outputs", node.output_size());
      else if (op == "RoiAlign" && passes(16))
        setAttribute(node, "coordinate_transformation_mode", "output_half_pixel");
      else if (op == "GridSample" && passes(20))
        renameMode(node);
      if (passes(13) && (op == "Softmax" || op == "LogSoftmax" || op == "Hardmax"))
        addAlongOneAxis(graph, node);
      else
        *graph.add_node() = std::move(node);
    }
  }

private:
  bool passes(int64_t opset) const { return from_ < opset && opset <= to_; }

  static void renameMode(Node& node) {
    if (const auto* mode = findAttribute(node, "mode"); mode && mode->s().starts_with("bi"))
      setAttribute(node, "mode", mode->s().substr(2));
  }

  void moveAttributes(Node& node) {
    auto known = types_.find(inputOf(node, 0));
    for (const Moved& moved : kMoved) {
      if (moved.op != operatorOf(node) || !passes(moved.since))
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
  int64_t from_, to_;
};

/// Whether it has an operator that changed in a way that Upgrade does not follow.
bool hasUnfollowed(const onnx::GraphProto& graph) {
  return std::ranges::any_of(graph.node(), [](const Node& node) {
    return isOneOf(node, {"DFT", "GroupNormalization"}) ||
           std::ranges::any_of(node.attribute(), [](auto& x) { return hasUnfollowed(x.g()); });
  });
}

} // namespace

bool canUpgrade(const Draft& draft, int64_t opset) {
  return draft.opset() >= opset ||
         (draft.model.functions().empty() && !(opset >= 20 && hasUnfollowed(draft.graph())));
}

void upgradeOpset(Draft& draft, int64_t opset, const Types& types) {
  if (draft.opset() >= opset)
    return;
  if (!canUpgrade(draft, opset))
    throw Error(format("a model with functions of its own needs opset {} to be quantised, not {}",
                       opset, draft.opset()),
                "export it again with a later opset, or inline them with onnx.inliner");
  Upgrade(draft, types, opset).run(draft.graph());
  for (onnx::OperatorSetIdProto& imported : *draft.model.mutable_opset_import())
    if (imported.domain().empty() || imported.domain() == "ai.onnx")
      imported.set_version(opset);
  int64_t irVersion = opset >= kWideOpset ? 10 : opset > kLeastOpset ? 8 : 7;
  draft.model.set_ir_version(std::max(draft.model.ir_version(), irVersion));
}

} // namespace wherry::quantize
