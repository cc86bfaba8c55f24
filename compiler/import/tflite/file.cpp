#include "compiler/import/tflite/file.h"

#include "compiler/import/tflite/sparse.h"

#include <wherry/abi.h>

#include <cmath>

namespace wherry::tflite_import {
namespace {

using Type = fb::TensorType;

constexpr std::pair<Type, DType> kTypes[] = {
    {Type::FLOAT32, DType::F32}, {Type::FLOAT16, DType::F16},   {Type::BFLOAT16, DType::BF16},
    {Type::FLOAT64, DType::F64}, {Type::BOOL, DType::Bool},     {Type::INT2, DType::I8},
    {Type::INT4, DType::I8},     {Type::INT8, DType::I8},       {Type::INT16, DType::I16},
    {Type::INT32, DType::I32},   {Type::INT64, DType::I64},     {Type::UINT8, DType::U8},
    {Type::UINT16, DType::U16},  {Type::UINT32, DType::U32},    {Type::UINT64, DType::U64},
    {Type::UINT4, DType::U8},    {Type::COMPLEX64, DType::F32}, {Type::COMPLEX128, DType::F64}};

template <typename Table>
const Table& entry(const flatbuffers::Vector<flatbuffers::Offset<Table>>* tables, int64_t number,
                   const char* what) {
  if (!tables || number < 0 || number >= tables->size())
    throw Error(format("there is no {} {}", what, number), kDamaged);
  return *tables->Get(number);
}

void readQuantization(const fb::QuantizationParameters& given, Declared& tensor) {
  tensor.blocks = given.details_as_BlockwiseQuantization();
  if (tensor.blocks)
    return;
  if (given.details_type() != fb::QuantizationDetails::NONE)
    throw Error(format("tensor {} is quantised along several axes or by a custom scheme",
                       quote(tensor.name)),
                "quantise the model per tensor, per channel or in blocks");
  if (!given.scale() || given.scale()->size() == 0)
    return;
  tensor.scales.assign(given.scale()->begin(), given.scale()->end());
  tensor.zeros = listOf(given.zero_point());
  size_t count = tensor.scales.size(), zeros = tensor.zeros.size();
  if (zeros <= 1)
    tensor.zeros.resize(count, zeros == 1 ? tensor.zeros[0] : 0);
  // Old converters gave a depthwise bias the axis of its filter.
  tensor.axis = count > 1 && tensor.dims.size() > 1 ? given.quantized_dimension() : 0;
  bool fits = tensor.zeros.size() == count &&
              (count == 1 || (tensor.axis >= 0 && tensor.axis < tensor.dims.size() &&
                              tensor.dims[tensor.axis] == count));
  if (!fits)
    throw Error(format("tensor {} of shape {} has {} scales and {} zero points", quote(tensor.name),
                       toString(tensor.dims), count, zeros),
                kDamaged);
  if (!tensor.isQuantized())
    return;
  Range range = rangeOf(tensor.type());
  for (size_t at = 0; at < count; ++at)
    if (!std::isfinite(tensor.scales[at]) || tensor.scales[at] < 0 ||
        tensor.zeros[at] < range.low || tensor.zeros[at] > range.high)
      throw Error(format("tensor {} has the scale {} and the zero point {}", quote(tensor.name),
                         tensor.scales[at], tensor.zeros[at]),
                  kDamaged);
}

/// Narrow integers fill a byte from its low bits up.
Tensor unpacked(std::span<const std::byte> bytes, const Declared& what, const Dims& dims) {
  Tensor tensor(what.type(), dims);
  int bits = what.bits();
  bool isSigned = isSignedInteger(tensor.type());
  for (int64_t at = 0; at < tensor.count(); ++at) {
    int field = std::to_integer<int>(bytes[at * bits / 8]) >> (at * bits % 8) & ((1 << bits) - 1);
    tensor.setInteger(at, isSigned ? field - (field >> (bits - 1) << bits) : field);
  }
  return tensor;
}

Range rangeOfBits(DType type, int bits) {
  int64_t values = int64_t{1} << std::min(bits, 62);
  return isSignedInteger(type) ? Range{-values / 2, values / 2 - 1} : Range{0, values - 1};
}

} // namespace

const void* emptyTable() {
  // A list of fields that has only its own size and the table's, and then the table.
  alignas(4) static constexpr uint8_t kBytes[] = {4, 0, 4, 0, 4, 0, 0, 0};
  return kBytes + 4;
}

Range rangeOf(DType type) { return rangeOfBits(type, 8 * byteWidth(type)); }

int Declared::bits() const {
  return stored == Type::INT4 || stored == Type::UINT4 ? 4
         : stored == Type::INT2                        ? 2
                                                       : 8 * byteWidth(type());
}

Range Declared::range() const { return rangeOfBits(type(), bits()); }

DType Declared::type() const {
  for (auto [theirs, ours] : kTypes)
    if (theirs == stored)
      return ours;
  if (stored == Type::STRING)
    throw Error(format("tensor {} has the type STRING, and a module computes with numbers only",
                       quote(name)),
                kTextOutside);
  std::string known = fb::EnumNameTensorType(stored);
  throw Error(format("tensor {} has the type {}, which is not supported", quote(name),
                     known.empty() ? std::to_string(static_cast<int>(stored)) : known),
              "convert the model with tensors of bools, integers, and floats of 16 bits or more");
}

bool Declared::isQuantized() const {
  bool narrow = stored == Type::INT8 || stored == Type::UINT8 || stored == Type::INT16 ||
                stored == Type::INT4 || stored == Type::UINT4 || stored == Type::INT2;
  return narrow && (scales.size() > 1 || (scales.size() == 1 && scales[0] != 0));
}

double Declared::scale() const {
  if (scales.size() != 1 || !std::isfinite(scales[0]) || scales[0] <= 0 || isFloat(type()) ||
      zeros[0] < rangeOf(type()).low || zeros[0] > rangeOf(type()).high)
    throw Error(format("tensor {} needs one scale and zero point", quote(name)),
                "quantise the model again");
  return scales[0];
}

int64_t Declared::zero() const {
  scale();
  return zeros[0];
}

File::File(std::string_view contents) : contents_(contents) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(contents.data());
  // In a larger file, the weights follow the tables.
  flatbuffers::Verifier verifier(bytes, std::min<size_t>(contents.size(), INT32_MAX - 1),
                                 /*max_depth=*/64, /*max_tables=*/1 << 23);
  if (!fb::VerifyModelBuffer(verifier))
    throw Error("it is a TFLite model that is truncated or damaged",
                "download or convert it again, and compare its size with the original's");
  model_ = fb::GetModel(bytes);
  if (model_->version() != 3)
    throw Error(
        format("it has version {} of the TFLite format, and Wherry reads 3", model_->version()),
        "convert the model again");
}

const fb::SubGraph& File::subgraph(int64_t number) const {
  return entry(model_->subgraphs(), number, "subgraph");
}

Declared File::declared(const fb::SubGraph& subgraph, int64_t tensor) const {
  const fb::Tensor& given = entry(subgraph.tensors(), tensor, "tensor");
  Declared declared{textOf(given.name()), given.type(), listOf(given.shape()),
                    listOf(given.shape_signature())};
  if (declared.name.empty())
    declared.name = format("tensor{}", tensor);
  if (declared.signature.size() != declared.dims.size())
    declared.signature = declared.dims;
  if (declared.isComplex()) {
    declared.dims.push_back(2);
    declared.signature.push_back(2);
  }
  if (declared.dims.size() > WHERRY_MAX_RANK)
    throw Error(format("tensor {} has {} dimensions, and the limit is {}", quote(declared.name),
                       declared.dims.size(), WHERRY_MAX_RANK),
                "merge some of its axes, and convert the model again");
  if (given.quantization())
    readQuantization(*given.quantization(), declared);
  return declared;
}

std::span<const std::byte> File::buffer(int64_t number) const {
  if (number == 0)
    return {};
  const fb::Buffer& buffer = entry(model_->buffers(), number, "buffer");
  if (buffer.data() && buffer.data()->size() > 0)
    return std::as_bytes(std::span(buffer.data()->data(), buffer.data()->size()));
  if (buffer.offset() <= 1)
    return {};
  if (buffer.offset() > contents_.size() || buffer.size() > contents_.size() - buffer.offset())
    throw Error("its weights lie past the end of the file",
                "the file is truncated; download or convert it again");
  return std::as_bytes(std::span(contents_)).subspan(buffer.offset(), buffer.size());
}

std::optional<Tensor> File::data(const fb::SubGraph& subgraph, int64_t tensor) const {
  const fb::Tensor& given = entry(subgraph.tensors(), tensor, "tensor");
  Declared what = declared(subgraph, tensor);
  if (given.external_buffer() != 0)
    throw Error(format("tensor {} has its elements in another file", quote(what.name)),
                "convert the model with its weights inside");
  std::span<const std::byte> bytes = buffer(given.buffer());
  int bits = what.bits();
  // A sparse tensor's buffer has just the elements that are stored.
  Dims dims = given.sparsity() ? Dims{std::ssize(bytes) * 8 / bits} : what.dims;
  int64_t due = ceilDiv(checkedByteSize(DType::U8, dims) * bits, 8);
  if (bytes.empty() && due > 0)
    return std::nullopt;
  if (std::ssize(bytes) < due)
    throw Error(format("tensor {} of shape {} has {} bytes, but needs {}", quote(what.name),
                       toString(dims), bytes.size(), due),
                kDamaged);
  Tensor stored = bits < 8 ? unpacked(bytes, what, dims)
                           : Tensor::fromBytes(what.type(), dims, bytes.first(due));
  return given.sparsity() ? densified(*given.sparsity(), stored, what) : stored;
}

const fb::OperatorCode& File::entryOf(const fb::Operator& op) const {
  return entry(model_->operator_codes(), op.opcode_index(), "operator code");
}

int File::versionOf(const fb::Operator& op) const { return entryOf(op).version(); }

fb::BuiltinOperator File::codeOf(const fb::Operator& op) const {
  const fb::OperatorCode& code = entryOf(op);
  // Old files have only the first field, which cannot hold the newer operators' numbers.
  return std::max(fb::BuiltinOperator(code.deprecated_builtin_code()), code.builtin_code());
}

std::string File::nameOf(const fb::Operator& op) const {
  fb::BuiltinOperator code = codeOf(op);
  if (code == fb::BuiltinOperator::CUSTOM)
    return textOf(entryOf(op).custom_code());
  std::string name = fb::EnumNameBuiltinOperator(code);
  return name.empty() ? format("built-in operator {}", static_cast<int>(code)) : name;
}

Dims File::calleesOf(const fb::Operator& op) const {
  using Code = fb::BuiltinOperator;
  const auto& branch = optionsOf<fb::IfOptions>(op);
  auto partsOf = [](const auto& loop) {
    return Dims{loop.cond_subgraph_index(), loop.body_subgraph_index()};
  };
  switch (codeOf(op)) {
  case Code::CALL: return {optionsOf<fb::CallOptions>(op).subgraph()};
  case Code::IF: return {branch.then_subgraph_index(), branch.else_subgraph_index()};
  case Code::WHILE: return partsOf(optionsOf<fb::WhileOptions>(op));
  case Code::STABLEHLO_WHILE: return partsOf(optionsOf<fb::StablehloWhileOptions>(op));
  case Code::STABLEHLO_CASE:
    return listOf(optionsOf<fb::StablehloCaseOptions>(op).branch_subgraph_indices());
  case Code::STABLEHLO_COMPOSITE:
    return {optionsOf<fb::StableHLOCompositeOptions>(op).decomposition_subgraph_index()};
  case Code::STABLEHLO_REDUCE:
    return {optionsOf<fb::StablehloReduceOptions>(op).body_subgraph_index()};
  case Code::STABLEHLO_REDUCE_WINDOW:
    return {optionsOf<fb::StablehloReduceWindowOptions>(op).body_subgraph_index()};
  case Code::STABLEHLO_SCATTER:
    return {optionsOf<fb::StablehloScatterOptions>(op).update_computation_subgraph_index()};
  case Code::STABLEHLO_SORT:
    return {optionsOf<fb::StablehloSortOptions>(op).comparator_subgraph_index()};
  default: return {};
  }
}

} // namespace wherry::tflite_import
