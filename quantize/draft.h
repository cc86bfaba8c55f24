// An ONNX model that is being rewritten. Its nodes are in running order and those of the file have
// names, its constants are initialisers, and nothing refers to another file.
#pragma once

#include "base/module/module_info.h"
#include "base/os/file.h"
#include "base/tensor.h"

#include <onnx/onnx-ml.pb.h>

#include <functional>
#include <map>
#include <optional>
#include <set>

namespace wherry::quantize {

using Node = onnx::NodeProto;
using Nodes = google::protobuf::RepeatedPtrField<Node>;
using Names = std::vector<std::string>;

/// The type and shape of tensors, by name.
using Types = std::map<std::string, TensorInfo>;

class Draft {
public:
  explicit Draft(const Path& path);

  onnx::GraphProto& graph() { return *model.mutable_graph(); }
  const onnx::GraphProto& graph() const { return model.graph(); }
  /// The version of the default domain.
  int64_t opset() const;

  bool isConstant(const std::string& name) const { return constants_.contains(name); }
  /// The elements of a float32 initialiser.
  std::optional<Tensor> floats(const std::string& name) const;
  /// Those of an int64 one, or none.
  Dims integers(const std::string& name) const;
  /// Of any initialiser.
  Dims dimsOf(const std::string& name) const;
  void setConstant(const std::string& name, const Tensor& value);
  /// Under a name like `wanted`, which it returns.
  std::string addConstant(const std::string& wanted, const Tensor& value);
  std::string addScalar(const std::string& wanted, double value, DType type = DType::F32);
  /// As int4, of `values` that are int8.
  std::string addNibbles(const std::string& wanted, const Tensor& values);
  /// `wanted`, with a number after it if a tensor or node has that name.
  std::string freshName(const std::string& wanted);

  /// Takes the nodes out, for a pass that puts them back one by one.
  Nodes takeNodes();
  /// Appends a node that has no name, as names are much of a small model's file.
  Node& addNode(const std::string& op, const Names& inputs, const std::string& output);
  /// Likewise, with an output named like `wanted`, which it returns.
  std::string compute(const std::string& op, const Names& inputs, const std::string& wanted);
  /// By its name.
  const Node& node(const std::string& name) const;
  Node& lastNode() { return *graph().mutable_node()->rbegin(); }
  /// The position of the node that gives each tensor.
  std::map<std::string, int> writers() const;

  /// The positions of the nodes that read each tensor, once for each time; -1 for the caller.
  std::map<std::string, std::vector<int>> readers() const;
  Names outputs() const;
  /// Makes these the outputs, of whatever types they have, and drops what they do not need.
  void setOutputs(const Names& names);
  void eraseUnused();
  /// Throws if it is too large for one file.
  std::string serialized() const;

  onnx::ModelProto model;

private:
  void collectNames(const onnx::GraphProto& graph);
  void sortNodes();
  void indexConstants();

  std::map<std::string, int> constants_; ///< Their positions among the initialisers.
  std::set<std::string> names_;
};

/// A node's operator, or nothing if it is not of the default domain.
std::string_view operatorOf(const Node& node);
/// An input's name, which is empty if it is left out.
std::string inputOf(const Node& node, int at);
/// Visits the names that a node reads, with those that its subgraphs do.
void forEachRead(const Node& node, const std::function<void(const std::string&)>& visit);
void renameReads(Node& node, const std::map<std::string, std::string>& names);

const onnx::AttributeProto* findAttribute(const Node& node, std::string_view name);
std::optional<onnx::AttributeProto> takeAttribute(Node& node, std::string_view name);
int64_t integerAttribute(const Node& node, std::string_view name, int64_t fallback);
Dims integersAttribute(const Node& node, std::string_view name, const Dims& fallback);
double realAttribute(const Node& node, std::string_view name, double fallback);
void setAttribute(Node& node, const std::string& name, int64_t value);
void setAttribute(Node& node, const std::string& name, const std::string& value);

/// Whether the node's operator is one of these.
bool isOneOf(const Node& node, std::initializer_list<std::string_view> ops);

/// The axis of a weighted operator's second operand that its results' channels lie along, if there
/// is just one.
std::optional<int> channelAxisOf(const Node& node, const Tensor& weights);

} // namespace wherry::quantize
