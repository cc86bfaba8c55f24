// A block of GGUF starts with its float16 factors, and packs the bits of its codes in planes: the
// low four bits of two codes share a byte, and any higher bits lie in an array of their own. Each
// type is a row that says where its parameters are, and a function that gathers its codes.
#include "compiler/import/pretrained/weight_types.h"

#include "base/error.h"

#include <llvm/ADT/StringExtras.h>

#include <cstring>

namespace wherry {
namespace {

using graph::BlockMatrix;
using Bytes = uint8_t __attribute__((vector_size(16)));

/// A field of each of 16 bytes.
Bytes fieldOf(const uint8_t* from, int shift, int bits) {
  Bytes bytes;
  std::memcpy(&bytes, from, sizeof bytes);
  return bytes >> static_cast<uint8_t>(shift) & static_cast<uint8_t>((1 << bits) - 1);
}

/// Each of 16 bits, as 0 or 1.
Bytes spread(const uint8_t* from) {
  constexpr Bytes kBits = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
  uint8_t a = from[0], b = from[1];
  return Bytes((Bytes{a, a, a, a, a, a, a, a, b, b, b, b, b, b, b, b} & kBits) != 0) & 1;
}

/// The values that the codes of the IQ4 types stand for.
Bytes nonlinear(Bytes codes) {
  constexpr int8_t kValues[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                1,    13,   25,  38,  53,  69,  89,  113};
  for (int at = 0; at < 16; ++at)
    codes[at] = kValues[codes[at]];
  return codes;
}

// Each of these gives the codes from 16 * `run` on.

template <int At>
Bytes fourBits(const uint8_t* block, int run) {
  return fieldOf(block + At + run / 2 * 16, run % 2 * 4, 4);
}
template <int At>
Bytes fiveBits(const uint8_t* block, int run) {
  return fourBits<At + 4>(block, run) | spread(block + At + run * 2) << 4;
}
Bytes eightBits(const uint8_t* block, int run) { return fieldOf(block + 2 + run * 16, 0, 8); }
template <int At>
Bytes tabled(const uint8_t* block, int run) {
  return nonlinear(fourBits<At>(block, run));
}
template <int At>
Bytes fourBitsK(const uint8_t* block, int run) {
  return fieldOf(block + At + run / 4 * 32 + run % 2 * 16, run / 2 % 2 * 4, 4);
}
Bytes fiveBitsK(const uint8_t* block, int run) {
  return fourBitsK<48>(block, run) | fieldOf(block + 16 + run % 2 * 16, run / 2, 1) << 4;
}
Bytes sixBitsK(const uint8_t* block, int run) {
  int half = run / 8, within = run % 8;
  return fieldOf(block + half * 64 + within % 4 * 16, within / 4 * 4, 4) |
         fieldOf(block + 128 + half * 32 + within % 2 * 16, within / 2 * 2, 2) << 4;
}

// And these the integer scale or minimum of one part of a block of 256.

/// Twelve bytes hold eight scales and eight minima of six bits.
template <int Which>
int8_t sixBitFactor(const uint8_t* block, int part) {
  const uint8_t* low = block + 4 + Which * 4;
  return part < 4 ? low[part] & 63 : (block[8 + part] >> Which * 4 & 15) | low[part - 4] >> 6 << 4;
}
int8_t byteScale(const uint8_t* block, int part) { return static_cast<int8_t>(block[192 + part]); }
int8_t splitScale(const uint8_t* block, int part) {
  int low = block[4 + part / 2] >> part % 2 * 4 & 15,
      high = block[2 + part / 4] >> part % 4 * 2 & 3;
  return (low | high << 4) - 32;
}

struct BlockType {
  std::string_view name;
  int elements;
  Bytes (*codes)(const uint8_t* block, int run);
  bool isSigned = false;
  int zero = 0;
  /// Where the float16 scale is, and the minimum if there is one.
  int scaleAt = 0, minimumAt = -1;
  /// Of a block whose parts have factors of their own.
  int partElements = 32;
  int8_t (*partScale)(const uint8_t* block, int part) = nullptr;
  int8_t (*partMinimum)(const uint8_t* block, int part) = nullptr;
};

constexpr BlockType kBlockTypes[] = {
    {"Q4_0", 32, fourBits<2>, false, 8},
    {"Q4_1", 32, fourBits<4>, false, 0, 0, 2},
    {"Q5_0", 32, fiveBits<2>, false, 16},
    {"Q5_1", 32, fiveBits<4>, false, 0, 0, 2},
    {"Q8_0", 32, eightBits, true},
    {"Q4_K", 256, fourBitsK<16>, false, 0, 0, 2, 32, sixBitFactor<0>, sixBitFactor<1>},
    {"Q5_K", 256, fiveBitsK, false, 0, 0, 2, 32, sixBitFactor<0>, sixBitFactor<1>},
    {"Q6_K", 256, sixBitsK, false, 32, 208, -1, 16, byteScale},
    {"IQ4_NL", 32, tabled<2>, true},
    {"IQ4_XS", 256, tabled<8>, true, 0, 0, -1, 32, splitScale},
};

constexpr std::pair<std::string_view, DType> kFloatTypes[] = {
    {"F32", DType::F32}, {"F16", DType::F16}, {"BF16", DType::BF16}};

/// The blocks of one tensor.
struct Blocks {
  /// A matrix of what `itemOf(block, number)` gives for each `step` elements.
  Tensor gather(DType dtype, int step, auto itemOf) const {
    using Item = decltype(itemOf(nullptr, 0));
    Tensor items(dtype, {rows, depth / step * int64_t{sizeof(Item)} / byteWidth(dtype)});
    auto* to = items.data<uint8_t>();
    const auto* block = reinterpret_cast<const uint8_t*>(bytes.data());
    int64_t count = rows * depth / type.elements, stride = std::ssize(bytes) / count;
    for (int perBlock = type.elements / step; count-- > 0; block += stride)
      for (int number = 0; number < perBlock; ++number, to += sizeof(Item)) {
        Item item = itemOf(block, number);
        std::memcpy(to, &item, sizeof item);
      }
    return items;
  }

  Tensor halvesAt(int offset) const {
    return gather(DType::F16, type.elements, [&](const uint8_t* block, int) {
      return std::array{block[offset], block[offset + 1]};
    });
  }

  BlockMatrix decode() const {
    BlockMatrix matrix{.codes = gather(type.isSigned ? DType::I8 : DType::U8, 16, type.codes),
                       .block = type.partElements,
                       .zeros = BlockMatrix::shared(type.zero)};
    if (!type.partScale) {
      matrix.scales = halvesAt(type.scaleAt);
      // These types add their minimum, where the others take it away.
      if (type.minimumAt >= 0) {
        matrix.mins = halvesAt(type.minimumAt);
        matrix.superMins = BlockMatrix::shared(-1);
      }
      return matrix;
    }
    matrix.superBlock = type.elements;
    matrix.superScales = halvesAt(type.scaleAt);
    matrix.scales = gather(DType::I8, type.partElements, type.partScale);
    if (type.partMinimum) {
      matrix.superMins = halvesAt(type.minimumAt);
      matrix.mins = gather(DType::I8, type.partElements, type.partMinimum);
    }
    return matrix;
  }

  const BlockType& type;
  std::span<const std::byte> bytes;
  int64_t rows, depth;
};

} // namespace

void requireDecodable(const std::string& name, const StoredTensor& tensor) {
  std::vector<std::string_view> known;
  llvm::append_range(known, llvm::make_first_range(kFloatTypes));
  llvm::append_range(known, llvm::map_range(kBlockTypes, std::mem_fn(&BlockType::name)));
  // safetensors has no block types, and gives no bytes to a tensor that claims one.
  if (!llvm::is_contained(known, tensor.type) ||
      (tensor.bytes.empty() && !llvm::is_contained(tensor.dims, 0)))
    throw Error(format("its tensor {} is of the type {}, which is not supported", quote(name),
                       quote(tensor.type)),
                "use a file of the model whose types are among " + llvm::join(known, ", "));
  if (tensor.bytes.empty())
    throw Error(format("its tensor {} is empty", quote(name)), kDownloadAgain);
}

std::optional<DType> floatTypeOf(const StoredTensor& tensor) {
  for (auto [name, type] : kFloatTypes)
    if (name == tensor.type)
      return type;
  return std::nullopt;
}

BlockMatrix decode(const StoredTensor& tensor) {
  int64_t depth = tensor.dims.empty() ? 1 : tensor.dims.back();
  int64_t rows = checkedByteSize(DType::U8, tensor.dims) / depth;
  if (std::optional<DType> type = floatTypeOf(tensor))
    return {.codes = Tensor::fromBytes(*type, {rows, depth}, tensor.bytes)};
  const BlockType& type = *std::ranges::find(kBlockTypes, tensor.type, &BlockType::name);
  return Blocks{type, tensor.bytes, rows, depth}.decode();
}

} // namespace wherry
