// One ONNX node, as its operator's importer sees it. Every accessor checks what it reads, and an
// attribute that nothing read is an error, so that no meaning is silently dropped.
#pragma once

#include "base/os/file.h"
#include "compiler/import/common/operands.h"

namespace onnx {
class AttributeProto;
class GraphProto;
class NodeProto;
class SparseTensorProto;
} // namespace onnx

namespace wherry::onnx_import {

using namespace graph;

/// No sequence is longer.
constexpr int64_t kMaxItems = 1 << 12;

/// The sequences and empty optionals (which have no list), each under a constant that stands for
/// it.
using Aggregates = llvm::DenseMap<Value, std::optional<Exprs>>;

/// Throws if one of `values`, which are about to leave a graph, stands for an aggregate.
void checkTensors(const Values& values, const Aggregates& aggregates);

class Node final : public Operands {
public:
  using SubgraphImporter = llvm::function_ref<Values(const onnx::GraphProto&, const Values&)>;

  Node(Builder& builder, const onnx::NodeProto& proto, int64_t opset, Values inputs,
       const Path& file, SubgraphImporter importSubgraph, Aggregates& aggregates);

  int64_t opset() const { return opset_; }
  /// Gives it other inputs, for the importer of another operator that has the same attributes.
  void reinterpret(Values inputs, int64_t opset) {
    inputs_ = std::move(inputs);
    opset_ = opset;
  }
  /// Whether an input is bytes that the model has as integers of 4 or 2 bits.
  bool isSubByte(size_t at) const { return llvm::is_contained(subBytes, anyInput(at)); }
  Values subBytes;

  Expr input(size_t at) const override;
  /// As input(), of at least this rank.
  Expr input(size_t at, int leastRank) const;
  /// An input of integers, as int64.
  Expr indices(size_t at, int leastRank = 0) const;
  /// These two give null for an input that is left out.
  Expr optionalInput(size_t at) const { return anyInput(at) ? input(at) : Expr(); }
  Expr optionalShaped(size_t at, const Shape& shape) const;
  void refuseInputsFrom(size_t first) const;
  /// All of them, and at least one.
  std::vector<Value> inputs() const;
  size_t inputCount() const { return inputs_.size(); }
  size_t outputCount() const;
  bool wantsOutput(size_t at) const;

  /// An input that may be an aggregate, or null.
  Value anyInput(size_t at) const { return at < inputs_.size() ? inputs_[at] : nullptr; }
  bool isSequence(size_t at) const { return aggregates_.lookup(anyInput(at)).has_value(); }
  /// Whether an input is left out, or is an empty optional.
  bool isAbsent(size_t at) const;
  Exprs sequence(size_t at) const;
  Value makeSequence(Exprs items) { return makeAggregate(std::move(items)); }
  Value makeAbsent() { return makeAggregate(std::nullopt); }

  /// The elements of an integer input, which become late symbols if they depend on data.
  Shape sizes(size_t at, Range range = {-kMaxSymbolValue, kMaxSymbolValue}) const;
  /// As sizes(), for those that must not be negative.
  Shape counts(size_t at) const { return asCounts(sizes(at)); }
  /// As counts(), for one number of any type.
  Size count(size_t at) const;
  /// As known(), for integers.
  Dims knownIntegers(size_t at) const;

  bool has(const char* name) const;
  /// Without a fallback, the attribute is required.
  int64_t integer(const char* name, std::optional<int64_t> fallback = {});
  int64_t integerIn(const char* name, int64_t low, int64_t high,
                    std::optional<int64_t> fallback = {});
  int64_t positive(const char* name, std::optional<int64_t> fallback = {}) {
    return integerIn(name, 1, kMaxSymbolValue, fallback);
  }
  bool flag(const char* name, bool fallback = false) { return integer(name, fallback) != 0; }
  double real(const char* name, std::optional<double> fallback = {});
  std::string text(const char* name, std::optional<std::string> fallback = {});
  Dims integers(const char* name, std::optional<Dims> fallback = {});
  /// `count` integers from `least` to kMaxExtent.
  Dims extents(const char* name, size_t count, int64_t least, std::optional<Dims> fallback = {});
  /// These two are empty by default.
  std::vector<double> reals(const char* name);
  std::vector<std::string> texts(const char* name);
  Tensor tensor(const char* name);
  DType type(const char* name, std::optional<DType> fallback = {});
  /// Imports the graph that is the attribute `name`, and gives its outputs.
  Values subgraph(const char* name, const Values& arguments = {});
  /// As subgraph(), for one that surely runs just here, and so may give aggregates.
  Values inlined(const char* name, const Values& arguments = {});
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
  Value makeAggregate(std::optional<Exprs> items);

  const onnx::NodeProto& proto_;
  int64_t opset_;
  std::vector<Value> inputs_;
  const Path& file_;
  SubgraphImporter importSubgraph_;
  Aggregates& aggregates_;
  std::set<std::string> read_;
};

Tensor decodeSparse(const onnx::SparseTensorProto& sparse, const Path& file);

} // namespace wherry::onnx_import
