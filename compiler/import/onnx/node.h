// One ONNX node, as its operator's importer sees it. Every accessor checks what it reads, and an
// attribute that nothing read is an error, so that no meaning is silently dropped.
#pragma once

#include "base/error.h"
#include "base/file.h"
#include "compiler/rewrite/builder.h"

namespace onnx {
class AttributeProto;
class GraphProto;
class NodeProto;
class SparseTensorProto;
} // namespace onnx

namespace wherry::onnx_import {

using namespace graph;

class Node {
public:
  using SubgraphImporter = llvm::function_ref<Values(const onnx::GraphProto&, const Values&)>;

  Node(Builder& builder, const onnx::NodeProto& proto, int64_t opset, Values inputs,
       const Path& file, SubgraphImporter importSubgraph);

  Builder& g;
  int64_t opset() const { return opset_; }

  Value input(size_t at) const;
  /// As input(), of at least this rank.
  Value input(size_t at, int leastRank) const;
  Value optionalInput(size_t at) const { return at < inputs_.size() ? inputs_[at] : nullptr; }
  /// All of them, and at least one.
  std::vector<Value> inputs() const;
  size_t inputCount() const { return inputs_.size(); }
  size_t outputCount() const;
  bool wantsOutput(size_t at) const;

  /// The elements of an integer input, which become late symbols if they depend on data.
  Shape sizes(size_t at, Range range = {-kMaxSymbolValue, kMaxSymbolValue}) const;
  /// As sizes(), for those that must not be negative.
  Shape counts(size_t at) const;
  /// These two are for what must be known while compiling, as an axis must.
  Dims knownIntegers(size_t at) const;
  const Tensor& known(size_t at) const;

  bool has(const char* name) const;
  /// Without a fallback, the attribute is required.
  int64_t integer(const char* name, std::optional<int64_t> fallback = {});
  bool flag(const char* name, bool fallback = false) { return integer(name, fallback) != 0; }
  double real(const char* name, std::optional<double> fallback = {});
  std::string text(const char* name, std::optional<std::string> fallback = {});
  Dims integers(const char* name, std::optional<Dims> fallback = {});
  std::vector<double> reals(const char* name);
  Tensor tensor(const char* name);
  DType type(const char* name, std::optional<DType> fallback = {});
  /// Imports the graph that is the attribute `name`, and gives its outputs.
  Values subgraph(const char* name, const Values& arguments = {});
  /// Text that must be one of `choices`, the first by default.
  std::string choice(const char* name, std::initializer_list<const char*> choices);
  /// For an attribute that cannot change the result.
  void ignore(const char* name);

  /// An axis of `x`, which the model may count from the end.
  int64_t axis(const char* name, std::optional<int64_t> fallback, Value x);
  /// The list that is the attribute `name` before opset `since`, and input number `at` from then
  /// on.
  std::optional<Shape> list(const char* name, int64_t since, size_t at);
  /// As list(), for one that must be known while compiling.
  std::optional<Dims> knownList(const char* name, int64_t since, size_t at);
  /// As knownList(), for distinct axes of a tensor of `rank`.
  std::optional<Axes> axes(int64_t since, size_t at, size_t rank);

  /// Throws if the model uses an attribute that was not read, or more than `results` outputs.
  void checkAllUsed(size_t results) const;

private:
  const onnx::AttributeProto* find(const char* name, int type, bool required);

  const onnx::NodeProto& proto_;
  int64_t opset_;
  std::vector<Value> inputs_;
  const Path& file_;
  SubgraphImporter importSubgraph_;
  std::set<std::string> read_;
};

int64_t normalizeAxis(int64_t axis, size_t rank);
Axes normalizeAxes(const Dims& axes, size_t rank);
/// Throws unless `what` has `due` entries.
void checkLength(const char* what, size_t length, size_t due);
/// Throws unless every size is a constant.
Dims knownSizes(const char* what, const Shape& sizes);
/// Says that `what`, which is `value`, must be known while compiling, and what would make it so.
[[noreturn]] void failUnknown(const std::string& what, Value value = nullptr);

Tensor decodeSparse(const onnx::SparseTensorProto& sparse, const Path& file);

/// A vector, shaped to broadcast along `axis` of a tensor of `rank`.
Value alongAxis(Builder& g, Value vector, int64_t axis, size_t rank);

} // namespace wherry::onnx_import
