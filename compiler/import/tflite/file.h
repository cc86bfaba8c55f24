// A .tflite file that FlatBuffers' verifier has passed. The verifier knows nothing of what numbers
// mean, so every index, size and scale is checked here, where it is read.
#pragma once

#include "base/error.h"
#include "base/size.h"

#include <schema_generated.h>

namespace wherry::tflite_import {

namespace fb = tflite_schema;

constexpr const char* kDamaged = "the file is damaged; download or convert the model again";

/// A list that the file leaves out is empty.
template <typename T>
Dims listOf(const flatbuffers::Vector<T>* items) {
  return items ? Dims(items->begin(), items->end()) : Dims();
}

template <typename Table>
std::vector<const Table*> listOf(const flatbuffers::Vector<flatbuffers::Offset<Table>>* items) {
  return items ? std::vector<const Table*>(items->begin(), items->end())
               : std::vector<const Table*>();
}

inline std::string textOf(const flatbuffers::String* text) { return text ? text->str() : ""; }

/// A table with no fields, which gives each its default.
const void* emptyTable();

template <typename Options>
const Options& optionsOf(const fb::Operator& op) {
  const void* table = op.builtin_options_type() == fb::BuiltinOptionsTraits<Options>::enum_value
                          ? op.builtin_options()
                          : nullptr;
  return *static_cast<const Options*>(table ? table : emptyTable());
}

/// What the file says of a tensor. An integer q stands for (q - zero) * scale.
struct Declared {
  std::string name;
  fb::TensorType stored = fb::TensorType::FLOAT32;
  Dims dims;
  Dims signature; ///< As `dims`, with -1 for each size that may change.
  /// None, one of each, or one for each position along `axis`.
  std::vector<double> scales;
  Dims zeros;
  int64_t axis = 0;

  /// Integers of under 8 bits are read as bytes.
  DType type() const;
  bool isResource() const { return stored == fb::TensorType::RESOURCE; }
  /// Whether it holds integers of up to 16 bits that stand for real numbers.
  bool isQuantized() const;
  /// These two throw unless the whole tensor has one usable scale.
  double scale() const;
  int64_t zero() const;
};

/// The least and the greatest value of an integer type.
Range rangeOf(DType type);

class File {
public:
  explicit File(std::string_view contents);

  const fb::Model& model() const { return *model_; }
  const fb::SubGraph& subgraph(int64_t number) const;
  Declared declared(const fb::SubGraph& subgraph, int64_t tensor) const;
  /// The elements of a constant, dense and unpacked.
  std::optional<Tensor> data(const fb::SubGraph& subgraph, int64_t tensor) const;

  fb::BuiltinOperator codeOf(const fb::Operator& op) const;
  /// "CONV_2D", or a custom operator's own name.
  std::string nameOf(const fb::Operator& op) const;
  /// The subgraphs that an operator runs each time that it runs.
  Dims calleesOf(const fb::Operator& op) const;

private:
  std::span<const std::byte> buffer(int64_t number) const;

  std::string_view contents_;
  const fb::Model* model_;
};

} // namespace wherry::tflite_import
