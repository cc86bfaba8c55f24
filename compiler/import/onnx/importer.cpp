// Walks an ONNX graph in the order of its data, and gives each node to its operator's importer. A
// node that fails does not stop the walk, so that one run reports them all.
#include "compiler/import/onnx/importer.h"

#include "compiler/graph/summary.h"
#include "compiler/import/onnx/operators.h"
#include "io/onnx_tensor.h"

#include <llvm/ADT/StringMap.h>
#include <onnx/onnx-ml.pb.h>

#include <queue>

namespace wherry {

using namespace graph;
using onnx_import::Node;

namespace {

constexpr int kOldestOpset = 7;
constexpr int kMaxNodes = 1 << 20;
constexpr size_t kNamesShown = 4;
constexpr const char* kExportAgain = "the file is damaged; export the model again";

std::string domainOf(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

std::string nameOf(const onnx::NodeProto& node) {
  return node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
}

/// The nodes that the outputs depend on, in an order that can be run: the file's own, where that
/// can.
std::vector<const onnx::NodeProto*> runningOrder(const onnx::GraphProto& graph) {
  llvm::StringMap<int> producers;
  for (int at = 0; at < graph.node_size(); ++at)
    for (const std::string& output : graph.node(at).output())
      if (!output.empty() && !producers.try_emplace(output, at).second)
        throw Error(format("two nodes give the tensor {}", quote(output)), kExportAgain);

  std::vector<int> needed, waitsFor(graph.node_size(), -1);
  std::vector<std::vector<int>> users(graph.node_size());
  auto need = [&](const std::string& tensor) {
    auto found = producers.find(tensor);
    if (found != producers.end() && waitsFor[found->second] < 0) {
      waitsFor[found->second] = 0;
      needed.push_back(found->second);
    }
    return found == producers.end() ? -1 : found->second;
  };
  for (const onnx::ValueInfoProto& output : graph.output())
    need(output.name());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (size_t next = 0; next < needed.size(); ++next) { // NOLINT(modernize-loop-convert): it grows.
    int node = needed[next];
    for (const std::string& input : graph.node(node).input()) {
      if (int producer = need(input); producer >= 0) {
        users[producer].push_back(node);
        ++waitsFor[node];
      }
    }
    if (waitsFor[node] == 0)
      ready.push(node);
  }

  std::vector<const onnx::NodeProto*> order;
  while (!ready.empty()) {
    int node = ready.top();
    ready.pop();
    order.push_back(&graph.node(node));
    for (int user : users[node])
      if (--waitsFor[user] == 0)
        ready.push(user);
  }
  if (auto stuck = llvm::find_if(waitsFor, [](int count) { return count > 0; });
      stuck != waitsFor.end())
    throw Error(format("the graph has a cycle, at or before node {}",
                       quote(nameOf(graph.node(stuck - waitsFor.begin())))),
                kExportAgain);
  return order;
}

class Importer {
public:
  Importer(mlir::ModuleOp module, const onnx::ModelProto& model, Path folder)
      : model_(model), folder_(std::move(folder)), context_(module.getContext()),
        graph_(Graph::create(module.getLoc(), "main", mlir::FunctionType::get(context_, {}, {}))),
        g_(context_, graph_.addEntryBlock()) {
    module.push_back(graph_);
    for (const onnx::OperatorSetIdProto& opset : model.opset_import())
      opsets_[domainOf(opset.domain())] = opset.version();
    for (const onnx::TensorProto& initializer : model.graph().initializer())
      initializers_[initializer.name()] = &initializer;
  }

  Graph import(const std::vector<TensorInfo>& inputs) {
    checkLimits();
    std::vector<const onnx::NodeProto*> order = runningOrder(model_.graph());
    for (const TensorInfo& input : inputs) {
      Value argument = graph_.front().addArgument(tensorType(context_, input.type, input.shape),
                                                  graph_.getLoc());
      if (!values_.try_emplace(input.name, argument).second)
        throw Error(format("two inputs are named {}", quote(input.name)), kExportAgain);
    }
    for (const onnx::NodeProto* node : order)
      importNode(*node);
    reportProblems();
    importOutputs(inputs);
    return graph_;
  }

private:
  void checkLimits() const {
    if (model_.graph().node_size() > kMaxNodes)
      throw Error(
          format("it has {} nodes, and the limit is {}", model_.graph().node_size(), kMaxNodes));
    if (model_.graph().output().empty())
      throw Error("it has no outputs", kExportAgain);
    auto opset = opsets_.find("");
    if (opset != opsets_.end() &&
        (opset->second < kOldestOpset || opset->second > onnx_import::kNewestOpset))
      throw Error(format("it uses opset {}, and Wherry reads {} to {}", opset->second, kOldestOpset,
                         onnx_import::kNewestOpset),
                  "export it again with opset 17, or convert it with onnx.version_converter");
  }

  void importOutputs(const std::vector<TensorInfo>& inputs) {
    llvm::SmallVector<Value> outputs;
    for (const onnx::ValueInfoProto& output : model_.graph().output())
      outputs.push_back(valueNamed(output.name()));
    auto builder = mlir::OpBuilder::atBlockEnd(&graph_.front());
    mlir::func::ReturnOp::create(builder, graph_.getLoc(), outputs);
    graph_.setType(builder.getFunctionType(graph_.front().getArgumentTypes(),
                                           mlir::ValueRange(outputs).getTypes()));
    auto named = [&](const std::string& name) -> mlir::Attribute {
      return builder.getDictionaryAttr(
          builder.getNamedAttr(kNameAttribute, builder.getStringAttr(name)));
    };
    graph_.setAllArgAttrs(
        llvm::map_to_vector(inputs, [&](const auto& input) { return named(input.name); }));
    graph_.setAllResultAttrs(llvm::map_to_vector(
        model_.graph().output(), [&](const auto& output) { return named(output.name()); }));
  }

  /// Null if the node that gives it has failed.
  Value valueNamed(const std::string& name) {
    if (auto found = values_.find(name); found != values_.end())
      return found->second;
    const onnx::TensorProto* initializer = initializers_.lookup(name);
    if (!initializer)
      throw Error(format("nothing in the model gives the tensor {}", quote(name)), kExportAgain);
    return values_[name] = g_.constant(decodeTensor(*initializer, folder_));
  }

  void importNode(const onnx::NodeProto& proto) {
    std::vector<Value> results;
    try {
      results = resultsOf(proto);
    } catch (const Error& error) {
      problems_[format("{}: {}", proto.op_type(), error.what())].push_back(nameOf(proto));
      hint_ = hint_.empty() ? error.hint() : hint_;
    }
    for (auto [at, name] : llvm::enumerate(proto.output()))
      if (!name.empty())
        values_[name] = at < results.size() ? results[at] : nullptr;
  }

  std::vector<Value> resultsOf(const onnx::NodeProto& proto) {
    std::string domain = domainOf(proto.domain());
    const onnx_import::Operator* op = onnx_import::findOperator(domain, proto.op_type());
    if (!op)
      throw Error(
          domain.empty() ? "this operator is not supported"
                         : format("this operator of {} is not supported", quote(domain)),
          "export the model without these operators; docs/operators.md lists those that work");
    if (!opsets_.contains(domain))
      throw Error("the model does not say which opset it uses", kExportAgain);
    g_.setNodeName(nameOf(proto));
    std::vector<Value> inputs;
    for (const std::string& name : proto.input()) {
      inputs.push_back(name.empty() ? nullptr : valueNamed(name));
      if (!name.empty() && !inputs.back())
        return {};
    }
    Node node(g_, proto, opsets_[domain], std::move(inputs), folder_);
    std::vector<Value> results = op->import(node).values;
    node.checkAllUsed(results.size());
    return results;
  }

  void reportProblems() const {
    if (problems_.empty())
      return;
    std::string text = "some of its nodes cannot be compiled";
    for (const auto& [problem, nodes] : problems_) {
      std::string shown = quote(problem);
      text +=
          format("\n  {} (node{} ", shown.substr(1, shown.size() - 2), nodes.size() > 1 ? "s" : "");
      for (size_t at = 0; at < std::min(nodes.size(), kNamesShown); ++at)
        text += (at > 0 ? ", " : "") + quote(nodes[at]);
      text +=
          nodes.size() > kNamesShown ? format(" and {} more)", nodes.size() - kNamesShown) : ")";
    }
    throw Error(text, hint_.empty()
                          ? "check the model with onnx.checker, and the sizes given for its inputs"
                          : hint_);
  }

  const onnx::ModelProto& model_;
  Path folder_;
  mlir::MLIRContext* context_;
  Graph graph_;
  Builder g_;
  std::map<std::string, int64_t> opsets_;
  llvm::StringMap<const onnx::TensorProto*> initializers_;
  llvm::StringMap<Value> values_;
  std::map<std::string, std::vector<std::string>> problems_; ///< The nodes that have each.
  std::string hint_;
};

} // namespace

Graph importGraph(mlir::ModuleOp module, const onnx::ModelProto& model, const Path& folder,
                  const std::vector<TensorInfo>& inputs) {
  return Importer(module, model, folder).import(inputs);
}

} // namespace wherry
