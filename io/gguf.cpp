#include "io/gguf.h"

#include "base/error.h"

#include <algorithm>
#include <bit>

namespace wherry {
namespace {

/// Real files have dozens of keys, a thousand tensors, and a vocabulary of some 300,000 tokens.
constexpr uint64_t kMostEntries = 1 << 16, kLongestArray = 1 << 22;
constexpr uint32_t kFlag = 7, kText = 8, kArray = 9;

/// By the number of a value's type. Those of text and of arrays are not used.
constexpr DType kValueTypes[] = {DType::U8,  DType::I8,  DType::U16,  DType::I16, DType::U32,
                                 DType::I32, DType::F32, DType::Bool, DType::U8,  DType::U8,
                                 DType::U64, DType::I64, DType::F64};

struct TensorType {
  uint32_t number;
  const char* name;
  /// Of a block. Those that are 0 can only be named.
  int64_t elements = 0, bytes = 0;
};

constexpr TensorType kTensorTypes[] = {
    {0, "F32", 1, 4},
    {1, "F16", 1, 2},
    {30, "BF16", 1, 2},
    {2, "Q4_0", 32, 18},
    {3, "Q4_1", 32, 20},
    {6, "Q5_0", 32, 22},
    {7, "Q5_1", 32, 24},
    {8, "Q8_0", 32, 34},
    {12, "Q4_K", 256, 144},
    {13, "Q5_K", 256, 176},
    {14, "Q6_K", 256, 210},
    {20, "IQ4_NL", 32, 18},
    {23, "IQ4_XS", 256, 136},
    {9, "Q8_1"},
    {10, "Q2_K"},
    {11, "Q3_K"},
    {15, "Q8_K"},
    {16, "IQ2_XXS"},
    {17, "IQ2_XS"},
    {18, "IQ3_XXS"},
    {19, "IQ1_S"},
    {21, "IQ3_S"},
    {22, "IQ2_S"},
    {24, "I8"},
    {25, "I16"},
    {26, "I32"},
    {27, "I64"},
    {28, "F64"},
    {29, "IQ1_M"},
    {34, "TQ1_0"},
    {35, "TQ2_0"},
    {39, "MXFP4"},
};

class Cursor {
public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }

  std::string_view take(uint64_t count) {
    if (count > rest_.size())
      throw Error("it ends in the middle of its header", kDownloadAgain);
    std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <typename Number>
  Number read() {
    Number number;
    take(sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number);
    return number;
  }

  std::string_view text() { return take(read<uint64_t>()); }

  /// A key, or a tensor's.
  std::string_view name() {
    std::string_view name = text();
    if (name.size() > 1024)
      throw Error(format("it has a name of {} bytes", name.size()), kDownloadAgain);
    return name;
  }

  uint64_t count(uint64_t most, std::string_view what) {
    auto count = read<uint64_t>();
    if (count > most)
      throw Error(format("it claims {} {}, and the limit is {}", count, what, most),
                  kDownloadAgain);
    return count;
  }

private:
  std::string_view rest_;
};

void readVersion(Cursor& in) {
  if (!isGguf(in.take(4)))
    throw Error("it is not a GGUF file");
  auto version = in.read<uint32_t>();
  if (version == 2u << 24 || version == 3u << 24)
    throw Error("it is a big-endian GGUF file", "use the model's little-endian file");
  if (version != 2 && version != 3)
    throw Error(format("it is GGUF of version {}, and only 2 and 3 are read", version),
                "convert the model again");
}

/// An entry of the table of tensors.
struct Listed {
  std::string_view name;
  Dims dims;
  uint32_t type;
  uint64_t offset;
};

Listed readListed(Cursor& in) {
  Listed tensor{in.name()};
  auto rank = in.read<uint32_t>();
  if (rank > 4)
    throw Error(format("its tensor {} has {} axes", quote(tensor.name), rank), kDownloadAgain);
  tensor.dims.resize(rank);
  for (uint32_t axis = rank; axis-- > 0;)
    tensor.dims[axis] = in.count(INT32_MAX, "elements along an axis");
  tensor.type = in.read<uint32_t>();
  tensor.offset = in.read<uint64_t>();
  return tensor;
}

StoredTensor locate(const Listed& tensor, std::string_view data) {
  auto type = std::ranges::find(kTensorTypes, tensor.type, &TensorType::number);
  if (type == std::end(kTensorTypes))
    return {format("number {}", tensor.type), tensor.dims};
  if (type->bytes == 0)
    return {type->name, tensor.dims};
  if ((tensor.dims.empty() ? 1 : tensor.dims.back()) % type->elements != 0)
    throw Error(format("the rows of its tensor {} are not whole blocks of {}", quote(tensor.name),
                       type->name),
                kDownloadAgain);
  uint64_t size = checkedByteSize(DType::U8, tensor.dims) / type->elements * type->bytes;
  if (tensor.offset > data.size() || size > data.size() - tensor.offset)
    throw Error(format("it ends before its tensor {} does", quote(tensor.name)), kDownloadAgain);
  return {type->name, tensor.dims, std::as_bytes(std::span(data.substr(tensor.offset, size)))};
}

} // namespace

GgufValue::Kind GgufValue::kind() const {
  return type_ == kText                ? Kind::Text
         : type_ == kFlag              ? Kind::Flag
         : isFloat(kValueTypes[type_]) ? Kind::Real
                                       : Kind::Integer;
}

void GgufValue::expect(bool fits, const char* wanted) const {
  if (!fits)
    throw Error(format("its {} is not {}", quote(key_), wanted), "convert the model again");
}

Tensor GgufValue::numbers() const {
  return Tensor::fromBytes(kValueTypes[type_], {static_cast<int64_t>(count_)},
                           std::as_bytes(std::span(bytes_)));
}

int64_t GgufValue::integer() const {
  expect(!isArray_ && kind() == Kind::Integer, "an integer");
  return numbers().getInteger(0);
}

double GgufValue::real() const {
  expect(!isArray_ && (kind() == Kind::Integer || kind() == Kind::Real), "a number");
  return numbers().getDouble(0);
}

bool GgufValue::flag() const {
  expect(!isArray_ && kind() == Kind::Flag, "true or false");
  return bytes_[0] != 0;
}

std::string_view GgufValue::text() const {
  expect(!isArray_ && kind() == Kind::Text, "a string");
  return Cursor(bytes_).text();
}

std::vector<int64_t> GgufValue::integers() const {
  expect(isArray_ && kind() == Kind::Integer, "an array of integers");
  return numbers().toIntegers();
}

std::vector<double> GgufValue::reals() const {
  expect(isArray_ && kind() != Kind::Text, "an array of numbers");
  return numbers().toDoubles();
}

std::vector<std::string_view> GgufValue::texts() const {
  expect(isArray_ && kind() == Kind::Text, "an array of strings");
  std::vector<std::string_view> texts(count_);
  Cursor in(bytes_);
  for (std::string_view& text : texts)
    text = in.text();
  return texts;
}

GgufFile::GgufFile(std::string_view bytes) {
  Cursor in(bytes);
  readVersion(in);
  uint64_t tensors = in.count(kMostEntries, "tensors"), keys = in.count(kMostEntries, "keys");
  while (keys-- > 0) {
    GgufValue value;
    value.key_ = in.name();
    value.type_ = in.read<uint32_t>();
    value.isArray_ = value.type_ == kArray;
    if (value.isArray_) {
      value.type_ = in.read<uint32_t>();
      value.count_ = in.count(kLongestArray, format("elements in {}", quote(value.key_)));
    }
    if (value.type_ >= std::size(kValueTypes) || value.type_ == kArray)
      throw Error(format("its {} has an unknown type, {}", quote(value.key_), value.type_),
                  kDownloadAgain);
    std::string_view start = in.rest();
    for (uint64_t at = 0; value.type_ == kText && at < value.count_; ++at)
      in.text();
    if (value.type_ != kText)
      in.take(value.count_ * byteWidth(kValueTypes[value.type_]));
    value.bytes_ = start.substr(0, start.size() - in.rest().size());
    if (!metadata_.emplace(value.key_, value).second)
      throw Error(format("it has the key {} twice", quote(value.key_)), kDownloadAgain);
  }

  std::vector<Listed> table;
  while (tensors-- > 0)
    table.push_back(readListed(in));
  const GgufValue* given = find("general.alignment");
  uint64_t alignment = given ? given->integer() : 32;
  if (!std::has_single_bit(alignment))
    throw Error(format("its alignment, {}, is no power of two", alignment), kDownloadAgain);
  uint64_t padding = -(bytes.size() - in.rest().size()) & (alignment - 1);
  std::string_view data = in.rest().substr(std::min<uint64_t>(padding, in.rest().size()));
  uint64_t total = 0;
  for (const Listed& tensor : table) {
    auto [entry, added] = tensors_.emplace(tensor.name, locate(tensor, data));
    if (!added)
      throw Error(format("it has the tensor {} twice", quote(tensor.name)), kDownloadAgain);
    total += entry->second.bytes.size();
    // Otherwise a small file could take any amount of memory to decode.
    if (total > data.size())
      throw Error("its tensors overlap", kDownloadAgain);
  }
}

const GgufValue* GgufFile::find(std::string_view key) const {
  auto found = metadata_.find(key);
  return found == metadata_.end() ? nullptr : &found->second;
}

} // namespace wherry
