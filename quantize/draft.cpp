#include "quantize/draft.h"

#include "base/error.h"
#include "io/onnx_tensor.h"

#include <algorithm>

namespace wherry::quantize {
namespace {

/// ONNX's number for the type.
constexpr int kInt4 = 22;

void setElements(onnx::TensorProto& proto, const Tensor& value) {
  std::string name = proto.name();
  proto.Clear();
  proto.set_name(name);
  proto.set_data_type(static_cast<int>(value.type()));
  proto.mutable_dims()->Add(value.dims().begin(), value.dims().end());
  proto.mutable_raw_data()->assign(value.data<char>(), value.bytes().size());
}

void readExternal(onnx::TensorProto& tensor, const Path& path) {
  if (tensor.data_location() == onnx::TensorProto::EXTERNAL)
    setElements(tensor, decodeTensor(tensor, path));
}

void readExternal(onnx::GraphProto& graph, const Path& path);

void readExternal(Nodes& nodes, const Path& path) {
  for (Node& node : nodes) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t())
        readExternal(*attribute.mutable_t(), path);
      if (attribute.has_g())
        readExternal(*attribute.mutable_g(), path);
    }
  }
}

void readExternal(onnx::GraphProto& graph, const Path& path) {
  for (onnx::TensorProto& tensor : *graph.mutable_initializer())
    readExternal(tensor, path);
  readExternal(*graph.mutable_node(), path);
}

template <typename Items, typename Unwanted>
void eraseIf(Items& items, Unwanted unwanted) {
  items.erase(std::remove_if(items.begin(), items.end(), unwanted), items.end());
}

onnx::AttributeProto& newAttribute(Node& node, const std::string& name,
                                   onnx::AttributeProto::AttributeType type) {
  takeAttribute(node, name);
  onnx::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(type);
  return attribute;
}

} // namespace

Draft::Draft(const Path& path) {
  FileContents file(path);
  if (file.text().size() > INT32_MAX ||
      !model.ParseFromArray(file.text().data(), file.text().size()) || !model.has_graph() ||
      model.opset_import().empty())
    throw Error(format("{} is not an ONNX model", quote(path.string())),
                "only ONNX can be quantised; TFLite's own converter quantises its models");
  readExternal(graph(), path);
  for (onnx::FunctionProto& function : *model.mutable_functions())
    readExternal(*function.mutable_node(), path);
  graph().clear_value_info();
  collectNames(graph());
  std::set<std::string> nodeNames;
  for (Node& node : takeNodes()) {
    if (const auto* value = operatorOf(node) == "Constant" ? findAttribute(node, "value") : nullptr;
        value && node.output_size() == 1) {
      (*graph().add_initializer() = value->t()).set_name(node.output(0));
      continue;
    }
    std::string name = node.name().empty() && node.output_size() ? node.output(0) : node.name();
    node.set_name(nodeNames.insert(name).second ? name : freshName(name));
    *graph().add_node() = std::move(node);
  }
  indexConstants();
  eraseIf(*graph().mutable_input(), [&](const auto& input) { return isConstant(input.name()); });
  sortNodes();
  eraseUnused();
}

void Draft::collectNames(const onnx::GraphProto& graph) {
  for (const onnx::ValueInfoProto& input : graph.input())
    names_.insert(input.name());
  for (const onnx::TensorProto& tensor : graph.initializer())
    names_.insert(tensor.name());
  for (const Node& node : graph.node()) {
    names_.insert(node.name());
    names_.insert(node.output().begin(), node.output().end());
    for (const onnx::AttributeProto& attribute : node.attribute())
      if (attribute.has_g())
        collectNames(attribute.g());
  }
}

void Draft::sortNodes() {
  std::map<std::string, std::vector<int>> users = readers();
  Nodes nodes = takeNodes();
  auto forEachUser = [&](const Node& node, auto visit) {
    for (const std::string& output : node.output())
      for (int user : users[output])
        if (user >= 0)
          visit(user);
  };
  std::vector<int> waiting(nodes.size());
  for (const Node& node : nodes)
    forEachUser(node, [&](int user) { ++waiting[user]; });
  std::set<int> ready;
  for (int at = 0; at < nodes.size(); ++at)
    if (waiting[at] == 0)
      ready.insert(at);
  while (!ready.empty()) {
    Node& node = nodes[ready.extract(ready.begin()).value()];
    forEachUser(node, [&](int user) {
      if (--waiting[user] == 0)
        ready.insert(user);
    });
    *graph().add_node() = std::move(node);
  }
}

void Draft::indexConstants() {
  constants_.clear();
  for (int at = 0; at < graph().initializer_size(); ++at)
    constants_[graph().initializer(at).name()] = at;
}

int64_t Draft::opset() const {
  for (const onnx::OperatorSetIdProto& opset : model.opset_import())
    if (opset.domain().empty() || opset.domain() == "ai.onnx")
      return opset.version();
  return 0;
}

std::optional<Tensor> Draft::floats(const std::string& name) const {
  if (!isConstant(name))
    return std::nullopt;
  const onnx::TensorProto& proto = graph().initializer(constants_.at(name));
  return proto.data_type() == onnx::TensorProto::FLOAT ? std::optional(decodeTensor(proto, {}))
                                                       : std::nullopt;
}

Dims Draft::integers(const std::string& name) const {
  if (!isConstant(name))
    return {};
  const onnx::TensorProto& proto = graph().initializer(constants_.at(name));
  return proto.data_type() == onnx::TensorProto::INT64 ? decodeTensor(proto, {}).toIntegers()
                                                       : Dims();
}

Dims Draft::dimsOf(const std::string& name) const {
  const auto& dims = graph().initializer(constants_.at(name)).dims();
  return {dims.begin(), dims.end()};
}

void Draft::setConstant(const std::string& name, const Tensor& value) {
  if (constants_.emplace(name, graph().initializer_size()).second)
    graph().add_initializer()->set_name(name);
  setElements(*graph().mutable_initializer(constants_[name]), value);
}

std::string Draft::addConstant(const std::string& wanted, const Tensor& value) {
  std::string name = freshName(wanted);
  setConstant(name, value);
  return name;
}

std::string Draft::addScalar(const std::string& wanted, double value, DType type) {
  return addConstant(wanted, Tensor::fromDoubles(type, {}, std::span(&value, 1)));
}

std::string Draft::addNibbles(const std::string& wanted, const Tensor& values) {
  Tensor packed(DType::U8, {ceilDiv(values.count(), int64_t{2})});
  for (int64_t at = 0; at < values.count(); ++at)
    packed.data<uint8_t>()[at / 2] |= (values.data<int8_t>()[at] & 15) << (at % 2 * 4);
  std::string name = addConstant(wanted, packed);
  onnx::TensorProto& proto = *graph().mutable_initializer(constants_.at(name));
  proto.set_data_type(kInt4);
  proto.mutable_dims()->Assign(values.dims().begin(), values.dims().end());
  return name;
}

std::string Draft::freshName(const std::string& wanted) {
  std::string name = wanted;
  for (size_t number = names_.size(); !names_.insert(name).second; ++number)
    name = format("{}_{}", wanted, number);
  return name;
}

Nodes Draft::takeNodes() {
  Nodes nodes;
  nodes.Swap(graph().mutable_node());
  return nodes;
}

Node& Draft::addNode(const std::string& op, const Names& inputs, const std::string& output) {
  Node& node = *graph().add_node();
  node.set_op_type(op);
  node.mutable_input()->Add(inputs.begin(), inputs.end());
  node.add_output(output);
  return node;
}

std::string Draft::compute(const std::string& op, const Names& inputs, const std::string& wanted) {
  return addNode(op, inputs, freshName(wanted)).output(0);
}

const Node& Draft::node(const std::string& name) const {
  return *std::ranges::find(graph().node(), name, [](const Node& x) -> auto& { return x.name(); });
}

std::map<std::string, int> Draft::writers() const {
  std::map<std::string, int> positions;
  for (int at = 0; at < graph().node_size(); ++at)
    for (const std::string& output : graph().node(at).output())
      positions[output] = at;
  return positions;
}

Names Draft::outputs() const {
  Names names;
  for (const onnx::ValueInfoProto& output : graph().output())
    names.push_back(output.name());
  return names;
}

std::map<std::string, std::vector<int>> Draft::readers() const {
  std::map<std::string, std::vector<int>> users;
  for (int at = 0; at < graph().node_size(); ++at)
    forEachRead(graph().node(at), [&](const std::string& name) { users[name].push_back(at); });
  for (const onnx::ValueInfoProto& output : graph().output())
    users[output.name()].push_back(-1);
  return users;
}

void Draft::setOutputs(const Names& names) {
  graph().clear_output();
  for (const std::string& name : names)
    graph().add_output()->set_name(name);
  eraseUnused();
}

void Draft::eraseUnused() {
  std::set<std::string> needed;
  for (const onnx::ValueInfoProto& output : graph().output())
    needed.insert(output.name());
  auto isDead = [&](const Node& node) {
    return std::none_of(node.output().begin(), node.output().end(), [&](const std::string& name) {
      return needed.contains(name) && !isConstant(name);
    });
  };
  for (int at = graph().node_size(); at-- > 0;)
    if (!isDead(graph().node(at)))
      forEachRead(graph().node(at), [&](const std::string& name) { needed.insert(name); });
  eraseIf(*graph().mutable_node(), isDead);
  eraseIf(*graph().mutable_initializer(),
          [&](auto& tensor) { return !needed.contains(tensor.name()); });
  indexConstants();
}

std::string Draft::serialized() const {
  if (model.ByteSizeLong() > INT32_MAX)
    throw Error("the model is over 2 GiB with its weights, which is the limit for quantising",
                "quantise it in parts, or with ONNX Runtime's quantiser");
  return model.SerializeAsString();
}

std::string_view operatorOf(const Node& node) {
  return node.domain().empty() || node.domain() == "ai.onnx" ? node.op_type() : std::string_view();
}

std::string inputOf(const Node& node, int at) {
  return at < node.input_size() ? node.input(at) : "";
}

void forEachRead(const Node& node, const std::function<void(const std::string&)>& visit) {
  for (const std::string& input : node.input())
    if (!input.empty())
      visit(input);
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    for (const Node& inner : attribute.g().node())
      forEachRead(inner, visit);
    for (const onnx::ValueInfoProto& output : attribute.g().output())
      visit(output.name());
  }
}

void renameReads(Node& node, const std::map<std::string, std::string>& names) {
  for (std::string& input : *node.mutable_input())
    if (auto found = names.find(input); found != names.end())
      input = found->second;
  for (onnx::AttributeProto& attribute : *node.mutable_attribute())
    if (attribute.has_g())
      for (Node& inner : *attribute.mutable_g()->mutable_node())
        renameReads(inner, names);
}

const onnx::AttributeProto* findAttribute(const Node& node, std::string_view name) {
  for (const onnx::AttributeProto& attribute : node.attribute())
    if (attribute.name() == name)
      return &attribute;
  return nullptr;
}

std::optional<onnx::AttributeProto> takeAttribute(Node& node, std::string_view name) {
  const onnx::AttributeProto* found = findAttribute(node, name);
  std::optional<onnx::AttributeProto> taken = found ? std::optional(*found) : std::nullopt;
  eraseIf(*node.mutable_attribute(), [&](auto& attribute) { return attribute.name() == name; });
  return taken;
}

int64_t integerAttribute(const Node& node, std::string_view name, int64_t fallback) {
  const onnx::AttributeProto* attribute = findAttribute(node, name);
  return attribute ? attribute->i() : fallback;
}

Dims integersAttribute(const Node& node, std::string_view name, const Dims& fallback) {
  const onnx::AttributeProto* attribute = findAttribute(node, name);
  return attribute ? Dims(attribute->ints().begin(), attribute->ints().end()) : fallback;
}

double realAttribute(const Node& node, std::string_view name, double fallback) {
  const onnx::AttributeProto* attribute = findAttribute(node, name);
  return attribute ? attribute->f() : fallback;
}

void setAttribute(Node& node, const std::string& name, int64_t value) {
  newAttribute(node, name, onnx::AttributeProto::INT).set_i(value);
}

void setAttribute(Node& node, const std::string& name, const std::string& value) {
  newAttribute(node, name, onnx::AttributeProto::STRING).set_s(value);
}

bool isOneOf(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::find(ops, operatorOf(node)) != ops.end();
}

std::optional<int> channelAxisOf(const Node& node, const Tensor& weights) {
  std::string_view op = weights.rank() < 2 ? "" : operatorOf(node);
  if (op == "Conv" || (op == "Gemm" && integerAttribute(node, "transB", 0) != 0))
    return 0;
  if (op == "Gemm" || (op == "MatMul" && weights.rank() == 2) ||
      (op == "ConvTranspose" && integerAttribute(node, "group", 1) == 1))
    return 1;
  return std::nullopt;
}

} // namespace wherry::quantize
