// Which nodes are quantised. Convolutions and matrix products are, and from them it spreads to each
// node whose data is all int8 already, so nothing is rounded for the sake of cheap work alone.
#include "base/error.h"
#include "quantize/steps.h"

#include <algorithm>
#include <cmath>

namespace wherry::quantize {
namespace {

constexpr int kAll = INT32_MAX;
/// A constant this large is a mask, and would leave no steps for the values beside it.
constexpr double kMask = 1e4;

struct Kind {
  Role role = Role::Float;
  int dataInputs = 0;
};

Kind kindOf(const Node& node) {
  static const auto table = [] {
    std::map<std::string_view, Kind> table;
    auto add = [&](Kind kind, std::initializer_list<std::string_view> ops) {
      for (std::string_view op : ops)
        table[op] = kind;
    };
    add({Role::Weighted, 2}, {"Conv", "ConvTranspose", "Gemm", "MatMul"});
    add({Role::Computes, kAll}, {"Add", "Concat", "Max", "Min", "Mul", "Sub", "Sum"});
    add({Role::Computes, 1}, {"Abs",         "AveragePool", "BatchNormalization",
                              "Clip",        "Div",         "Elu",
                              "Erf",         "Gelu",        "GlobalAveragePool",
                              "HardSigmoid", "HardSwish",   "LeakyRelu",
                              "Mish",        "Neg",         "PRelu",
                              "Pad",         "ReduceMean",  "Relu",
                              "Resize",      "Selu",        "Sigmoid",
                              "Softmax",     "Softplus",    "Tanh"});
    add({Role::Moves, 1}, {"DepthToSpace", "Dropout", "Expand", "Flatten", "Gather",
                           "GlobalMaxPool", "Identity", "MaxPool", "ReduceMax", "Reshape", "Slice",
                           "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"});
    return table;
  }();
  auto found = table.find(operatorOf(node));
  return found == table.end() ? Kind() : found->second;
}

class Planner {
public:
  Planner(const Draft& draft, const Types& types, const Options& options)
      : draft(draft), nodes(draft.graph().node()), types(types), options(options),
        readers(draft.readers()) {}

  Plan run() {
    findWhatLeadsToWeights();
    for (const onnx::ValueInfoProto& input : draft.graph().input())
      if (options.integerIo && isFloat32(input.name()))
        roundAlone(input.name());
    for (const Node& node : nodes)
      plan.roles.push_back(roleOf(node));
    for (int at = 0; at < nodes.size(); ++at)
      giveGrids(at);
    for (const onnx::ValueInfoProto& output : draft.graph().output())
      if (options.integerIo && isFloat32(output.name()) && !draft.isConstant(output.name()))
        roundAlone(output.name());
    return plan;
  }

private:
  bool isFloat32(const std::string& name) const {
    return types.contains(name) && types.at(name).type == DType::F32;
  }

  Names dataOf(const Node& node) const {
    Names data(node.input().begin(), node.input().begin() + dataInputsOf(node));
    std::erase_if(data, [&](const std::string& name) { return draft.isConstant(name); });
    return data;
  }

  void findWhatLeadsToWeights() {
    for (int at = nodes.size(); at-- > 0;) {
      const Node& node = nodes[at];
      if (kindOf(node).role == Role::Weighted ||
          std::ranges::any_of(node.output(), [&](auto& y) { return beforeWeights.contains(y); }))
        forEachRead(node, [&](const std::string& name) { beforeWeights.insert(name); });
    }
  }

  bool hasMask(const Node& node) const {
    return std::ranges::any_of(node.input(), [&](const std::string& name) {
      std::optional<Tensor> constant = draft.floats(name);
      return constant && std::ranges::any_of(constant->toDoubles(),
                                             [](double x) { return !(std::abs(x) < kMask); });
    });
  }

  bool canCompute(const Node& node) const {
    std::string_view op = operatorOf(node);
    if (node.output_size() != 1 || (op != "Clip" && hasMask(node)))
      return false;
    // A head that joins boxes to scores, say, has values that no one grid can hold.
    if (dataOf(node).size() > 1 && !beforeWeights.contains(node.output(0)))
      return false;
    return std::all_of(node.input().begin() + dataInputsOf(node), node.input().end(), [&](auto& x) {
      return x.empty() || draft.isConstant(x) || op == "Resize" || op == "Pad";
    });
  }

  Role roleOf(const Node& node) {
    Role role = kindOf(node).role;
    Names data = dataOf(node);
    bool fed = std::ranges::all_of(data, [&](auto& x) { return integers.contains(x); });
    bool able = role == Role::Weighted ? isFloat32(node.output(0))
                : role == Role::Computes
                    ? fed && canCompute(node)
                    : fed && (node.output_size() == 1 || node.op_type() == "Split");
    bool kept = options.keepFloat.contains(node.name()) ||
                options.keepFloat.contains(node.op_type()) ||
                (options.productsOnly && role != Role::Weighted);
    if (role == Role::Float || !able || data.empty() || kept)
      return Role::Float;
    integers.insert(data.begin(), data.end());
    integers.insert(node.output().begin(), node.output().end());
    return role;
  }

  /// Whether a node's result goes straight to a bias or a clamp, and is rounded only after that.
  bool continues(const Node& node) {
    const std::vector<int>& next = readers[node.output(0)];
    if (next.size() != 1 || next[0] < 0 || plan.roles[next[0]] != Role::Computes)
      return false;
    std::string_view op = operatorOf(nodes[next[0]]);
    return op == "Relu" || op == "Clip" ||
           (kindOf(node).role == Role::Weighted && dataOf(nodes[next[0]]).size() == 1 &&
            (op == "Add" || op == "Mul" || op == "Div" || op == "BatchNormalization"));
  }

  void roundAlone(const std::string& name) {
    plan.gridOwners.emplace(name, name);
    integers.insert(name);
  }

  void giveGrids(int at) {
    const Node& node = nodes[at];
    if (plan.roles[at] == Role::Float)
      return;
    for (const std::string& input : dataOf(node))
      if (!unrounded.contains(input))
        roundAlone(input);
    for (const std::string& output : node.output()) {
      if (plan.roles[at] == Role::Moves)
        plan.gridOwners[output] = plan.gridOwners.at(node.input(0));
      else if (continues(node))
        unrounded.insert(output);
      else
        roundAlone(output);
    }
  }

  const Draft& draft;
  const Nodes& nodes;
  const Types& types;
  const Options& options;
  std::map<std::string, std::vector<int>> readers;
  std::set<std::string> beforeWeights, integers, unrounded;
  Plan plan;
};

} // namespace

int dataInputsOf(const Node& node) { return std::min(kindOf(node).dataInputs, node.input_size()); }

Names tensorsToDescribe(const Draft& draft) {
  std::set<std::string> names;
  for (const Node& node : draft.graph().node()) {
    Role role = kindOf(node).role;
    if (role == Role::Weighted || role == Role::Computes || node.op_type() == "LogSoftmax")
      names.insert({inputOf(node, 0), node.output(0)});
  }
  for (const auto* values : {&draft.graph().input(), &draft.graph().output()})
    for (const onnx::ValueInfoProto& value : *values)
      names.insert(value.name());
  return {names.begin(), names.end()};
}

Plan makePlan(const Draft& draft, const Types& types, const Options& options) {
  for (const std::string& name : options.keepFloat)
    if (std::ranges::none_of(draft.graph().node(), [&](auto& node) {
          return node.name() == name || node.op_type() == name;
        }))
      throw Error(format("--keep-float names {}, but there is no such layer", quote(name)),
                  "give a layer's name or an operator, as the report has them");
  return Planner(draft, types, options).run();
}

void refuseQuantized(const Draft& draft, const Path& path) {
  for (const Node& node : draft.graph().node())
    for (std::string_view mark : {"QuantizeLinear", "Dequantize", "QLinear", "Integer", "NBits"})
      if (node.op_type().find(mark) != std::string::npos)
        throw Error(format("{} is quantised already: node {} is a {}", quote(path.string()),
                           quote(node.name()), node.op_type()),
                    "give the float model; `wherry compile` takes this one as it is");
}

} // namespace wherry::quantize
