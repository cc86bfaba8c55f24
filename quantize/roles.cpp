// Which nodes can compute in integers. Products with weights can, and from them it spreads to each
// node whose data is all integers already and whose result is of use as integers. So nothing is
// rounded for the sake of cheap work alone, nor inside a normalisation that is spelt out.
#include "base/error.h"
#include "quantize/plan.h"

#include <algorithm>
#include <cmath>

namespace wherry::quantize {
namespace {

constexpr int kAll = INT32_MAX;
/// A constant this large is a mask, and would leave no steps for the values beside it.
constexpr double kMask = 1e4;
/// A smaller table is not worth the nodes that unpack it.
constexpr int64_t kLeastTable = 1 << 10;

struct Kind {
  Role role = Role::Float;
  int dataInputs = 0;
};

Kind lookUp(const Node& node) {
  static const auto table = [] {
    std::map<std::string_view, Kind> table;
    auto add = [&](Kind kind, std::initializer_list<std::string_view> ops) {
      for (std::string_view op : ops)
        table[op] = kind;
    };
    add({Role::Product, 2}, {"Conv", "ConvTranspose", "Gemm", "MatMul"});
    add({Role::Computes, kAll}, {"Add", "Concat", "Max", "Min", "Mul", "Sub", "Sum"});
    add({Role::Computes, 1}, {"Abs",
                              "AveragePool",
                              "BatchNormalization",
                              "Clip",
                              "Div",
                              "Elu",
                              "Erf",
                              "Exp",
                              "Gelu",
                              "GlobalAveragePool",
                              "HardSigmoid",
                              "HardSwish",
                              "InstanceNormalization",
                              "LayerNormalization",
                              "LeakyRelu",
                              "Mish",
                              "Neg",
                              "PRelu",
                              "Pad",
                              "Pow",
                              "ReduceMean",
                              "Relu",
                              "Resize",
                              "Selu",
                              "Sigmoid",
                              "Softmax",
                              "Softplus",
                              "Tanh"});
    add({Role::Moves, 1}, {"DepthToSpace", "Dropout", "Expand", "Flatten", "Gather",
                           "GlobalMaxPool", "Identity", "MaxPool", "ReduceMax", "Reshape", "Slice",
                           "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"});
    return table;
  }();
  auto found = table.find(operatorOf(node));
  return found == table.end() ? Kind() : found->second;
}

class Caster {
public:
  Caster(const Draft& draft, const Types& types, const Options& options, const Prices& prices)
      : draft_(draft), types_(types), options_(options), throughout_(prices.integersThroughout) {}

  std::map<std::string, Role> run() {
    const Nodes& nodes = draft_.graph().node();
    for (const onnx::ValueInfoProto& input : draft_.graph().input())
      if (options_.integerIo && isFloat32(input.name()))
        integers_.insert(input.name());
    std::vector<Role> roles;
    for (const Node& node : nodes)
      roles.push_back(roleOf(node));

    Names outputs = throughout_ ? draft_.outputs() : Names();
    std::set<std::string> wanted(outputs.begin(), outputs.end());
    std::map<std::string, Role> byName;
    for (int at = nodes.size(); at-- > 0;) {
      const Node& node = nodes[at];
      bool useful = roles[at] == Role::Product || roles[at] == Role::Table ||
                    std::ranges::any_of(node.output(), [&](auto& y) { return wanted.contains(y); });
      if (roles[at] == Role::Float || !useful)
        continue;
      byName[node.name()] = roles[at];
      for (const std::string& input : dataOf(draft_, node))
        wanted.insert(input);
    }
    return byName;
  }

private:
  bool isFloat32(const std::string& name) const {
    return types_.contains(name) && types_.at(name).type == DType::F32;
  }

  bool hasMask(const Node& node) const {
    return std::ranges::any_of(node.input(), [&](const std::string& name) {
      std::optional<Tensor> constant = draft_.floats(name);
      return constant && std::ranges::any_of(constant->toDoubles(),
                                             [](double x) { return !(std::abs(x) < kMask); });
    });
  }

  bool canCompute(const Node& node) const {
    std::string_view op = operatorOf(node);
    if (node.output_size() != 1 || (op != "Clip" && hasMask(node)) ||
        (isOneOf(node, {"InstanceNormalization", "LayerNormalization"}) && !throughout_))
      return false;
    return std::all_of(node.input().begin() + dataInputsOf(node), node.input().end(), [&](auto& x) {
      return x.empty() || draft_.isConstant(x) || op == "Resize" || op == "Pad";
    });
  }

  int64_t countOf(const std::string& constant) const {
    return Layout(draft_.dimsOf(constant), std::nullopt).count();
  }

  bool isTable(const Node& node) const {
    std::string table = inputOf(node, 0);
    return operatorOf(node) == "Gather" && draft_.isConstant(table) && isFloat32(node.output(0)) &&
           !draft_.isConstant(inputOf(node, 1)) && integerAttribute(node, "axis", 0) == 0 &&
           draft_.dimsOf(table).size() == 2 && draft_.dimsOf(table)[1] >= 8 &&
           (throughout_ || countOf(table) >= kLeastTable);
  }

  bool canMultiply(const Node& node) const {
    auto isEmpty = [&](auto& x) { return draft_.isConstant(x) && countOf(x) == 0; };
    // With floats at hand, attention is faster as one kernel of floats than as two of integers.
    return isFloat32(node.output(0)) && std::ranges::none_of(node.input(), isEmpty) &&
           (throughout_ || dataOf(draft_, node).size() == 1);
  }

  Role roleOf(const Node& node) {
    if (options_.keepFloat.contains(node.name()) || options_.keepFloat.contains(node.op_type()))
      return Role::Float;
    Role role = isTable(node) ? Role::Table : kindOf(node);
    Names data = dataOf(draft_, node);
    bool fed = std::ranges::all_of(data, [&](auto& x) { return integers_.contains(x); });
    bool able = role == Role::Product ? canMultiply(node)
                : role == Role::Computes
                    ? fed && canCompute(node)
                    : fed && (node.output_size() == 1 || node.op_type() == "Split");
    if (role == Role::Float || !able || (data.empty() && role != Role::Table) ||
        (options_.productsOnly && role != Role::Product))
      return Role::Float;
    // What follows a matrix product is a transformer's work, which is both faster and better in
    // floats.
    if (throughout_ || !(role == Role::Table || isOneOf(node, {"Gemm", "MatMul"}))) {
      integers_.insert(data.begin(), data.end());
      integers_.insert(node.output().begin(), node.output().end());
    }
    return role;
  }

  const Draft& draft_;
  const Types& types_;
  const Options& options_;
  bool throughout_;
  std::set<std::string> integers_;
};

} // namespace

Role kindOf(const Node& node) { return lookUp(node).role; }

int dataInputsOf(const Node& node) { return std::min(lookUp(node).dataInputs, node.input_size()); }

Names dataOf(const Draft& draft, const Node& node) {
  Names data(node.input().begin(), node.input().begin() + dataInputsOf(node));
  std::erase_if(data, [&](const std::string& name) { return draft.isConstant(name); });
  return data;
}

Names tensorsToDescribe(const Draft& draft) {
  std::set<std::string> names;
  for (const Node& node : draft.graph().node()) {
    // Identity may pass a sequence, which has no type to describe.
    if ((kindOf(node) == Role::Float && node.op_type() != "LogSoftmax") ||
        node.op_type() == "Identity")
      continue;
    for (const std::string& input : dataOf(draft, node))
      names.insert(input);
    names.insert(node.output(0));
    if (node.op_type() == "LogSoftmax")
      names.insert(inputOf(node, 0));
  }
  for (const auto* values : {&draft.graph().input(), &draft.graph().output()})
    for (const onnx::ValueInfoProto& value : *values)
      names.insert(value.name());
  return {names.begin(), names.end()};
}

std::map<std::string, Role> findRoles(const Draft& draft, const Types& types,
                                      const Options& options, const Prices& prices) {
  for (const std::string& name : options.keepFloat)
    if (std::ranges::none_of(draft.graph().node(), [&](auto& node) {
          return node.name() == name || node.op_type() == name;
        }))
      throw Error(format("--keep-float names {}, but there is no such layer", quote(name)),
                  "give a layer's name or an operator, as the report has them");
  return Caster(draft, types, options, prices).run();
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
