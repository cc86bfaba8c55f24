// A .tflite file that FlatBuffers' verifier has passed. The verifier knows nothing of what numbers
// mean, so every index, size and scale is checked here, where it is read.
#pragma once

#include "base/error.h"
#include "base/size.h"

#include <schema_generated.h>

namespace wherry::tflite_import {

namespace fb = tflite_schema;

constexpr const char* kDamaged = "the file is damaged; download or convert the model again";
constexpr const char* kTextOutside =
    "turn text into numbers outside the model, and cut it there with --inputs or --outputs";

/// A list that the file leaves out is empty.
template <typename T>
Dims listOf(const flatbuffers::Vector<T>* items) {
  Dims list(items ? items->size() : 0);
  // Converters do not always align 64-bit numbers.
  for (size_t at = 0; at < list.size(); ++at) {
    T item;
    std::memcpy(&item, items->Data() + at * sizeof(T), sizeof(T));
    list[at] = item;
  }
  return list;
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
  constexpr auto kFirst = fb::BuiltinOptionsTraits<Options>::enum_value;
  constexpr auto kSecond = fb::BuiltinOptions2Traits<Options>::enum_value;
  const void* table = nullptr;
  if constexpr (kFirst != fb::BuiltinOptions::NONE)
    table = op.builtin_options_type() == kFirst ? op.builtin_options() : nullptr;
  else
    table = op.builtin_options_2_type() == kSecond ? op.builtin_options_2() : nullptr;
  return *static_cast<const Options*>(table ? table : emptyTable());
}

/// What the file says of a tensor. An integer q stands for (q - zero) * scale. A complex tensor
/// is one of floats with one more axis, which holds the real part and the imaginary.
struct Declared {
  std::string name;
  fb::TensorType stored = fb::TensorType::FLOAT32;
  Dims dims;
  Dims signature; ///< As `dims`, with -1 for each size that may change.
  /// None, one of each, or one for each position along `axis`.
  std::vector<double> scales;
  Dims zeros;
  int64_t axis = 0;
  /// In place of those, if it has a scale for each block of a row.
  const fb::BlockwiseQuantization* blocks = nullptr;

  /// Integers of under 8 bits are read as bytes.
  DType type() const;
  bool isResource() const { return stored == fb::TensorType::RESOURCE; }
  bool isList() const { return stored == fb::TensorType::VARIANT; }
  bool isComplex() const {
    return stored == fb::TensorType::COMPLEX64 || stored == fb::TensorType::COMPLEX128;
  }
  int bits() const;
  /// What its integers can hold.
  Range range() const;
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
  int versionOf(const fb::Operator& op) const;
  /// The subgraphs that an operator runs each time that it runs.
  Dims calleesOf(const fb::Operator& op) const;

private:
  const fb::OperatorCode& entryOf(const fb::Operator& op) const;
  std::span<const std::byte> buffer(int64_t number) const;

  std::string_view contents_;
  const fb::Model* model_;
};

} // namespace wherry::tflite_import
