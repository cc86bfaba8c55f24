#include "compiler/import/onnx/order.h"

#include "compiler/import/common/problems.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/StringSet.h>
#include <onnx/onnx-ml.pb.h>

#include <queue>

namespace wherry::onnx_import {
namespace {

/// Adds the tensors that a subgraph takes from the graphs around it.
void addCaptured(const onnx::GraphProto& graph, std::vector<std::string>& names) {
  llvm::StringSet<> own;
  for (const onnx::ValueInfoProto& input : graph.input())
    own.insert(input.name());
  for (const onnx::TensorProto& initializer : graph.initializer())
    own.insert(initializer.name());
  for (const onnx::NodeProto& node : graph.node())
    own.insert_range(node.output());
  for (const onnx::NodeProto& node : graph.node())
    for (const std::string& name : tensorsReadBy(node))
      if (own.insert(name).second)
        names.push_back(name);
  for (const onnx::ValueInfoProto& output : graph.output())
    if (own.insert(output.name()).second)
      names.push_back(output.name());
}

} // namespace

std::vector<std::string> tensorsReadBy(const onnx::NodeProto& node) {
  std::vector<std::string> names(node.input().begin(), node.input().end());
  for (const onnx::AttributeProto& attribute : node.attribute())
    if (attribute.has_g())
      addCaptured(attribute.g(), names);
  return names;
}

std::string nodeName(const onnx::NodeProto& node) {
  return node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
}

NodeList runningOrder(const NodeList& nodes, const std::vector<std::string>& outputs) {
  llvm::StringMap<int> producers;
  for (int at = 0; at < nodes.size(); ++at)
    for (const std::string& output : nodes[at]->output())
      if (!output.empty() && !producers.try_emplace(output, at).second)
        throw Error(format("two nodes give the tensor {}", quote(output)), kExportAgain);

  std::vector<int> needed, waitsFor(nodes.size(), -1);
  std::vector<std::vector<int>> users(nodes.size());
  auto need = [&](const std::string& tensor) {
    auto found = producers.find(tensor);
    if (found != producers.end() && waitsFor[found->second] < 0) {
      waitsFor[found->second] = 0;
      needed.push_back(found->second);
    }
    return found == producers.end() ? -1 : found->second;
  };
  for (const std::string& output : outputs)
    need(output);
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (size_t next = 0; next < needed.size(); ++next) { // NOLINT(modernize-loop-convert): it grows.
    int node = needed[next];
    for (const std::string& input : tensorsReadBy(*nodes[node])) {
      if (int producer = need(input); producer >= 0) {
        users[producer].push_back(node);
        ++waitsFor[node];
      }
    }
    if (waitsFor[node] == 0)
      ready.push(node);
  }

  NodeList order;
  while (!ready.empty()) {
    int node = ready.top();
    ready.pop();
    order.push_back(nodes[node]);
    for (int user : users[node])
      if (--waitsFor[user] == 0)
        ready.push(user);
  }
  if (auto stuck = llvm::find_if(waitsFor, [](int count) { return count > 0; });
      stuck != waitsFor.end())
    throw Error(format("the graph has a cycle, at or before node {}",
                       quote(nodeName(*nodes[stuck - waitsFor.begin()]))),
                kExportAgain);
  return order;
}

} // namespace wherry::onnx_import
