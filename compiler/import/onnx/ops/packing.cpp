// Numbers that are narrower than a byte: Pack, Unpack, and the block formats of GGUF.
#include "compiler/import/onnx/operators.h"

#include <bit>
#include <numeric>

namespace wherry::onnx_import {
namespace {

Expr powersOf(const Expr& like, uint64_t radix, int64_t count) {
  Dims powers{1};
  while (powers.size() < count)
    powers.push_back(powers.back() * radix);
  return like.like(like.g().constant(Tensor::fromIntegers(like.type(), {count}, powers)));
}

/// Each element of the last axis becomes `count` digits, the lowest first.
Expr toDigits(const Expr& x, uint64_t radix, int64_t count) {
  if (count == 1)
    return x;
  return (x.unsqueeze(-1) / powersOf(x, radix, count) % Size(radix))
      .reshape(join(x.shape(0, -1), {x.size(-1) * count}));
}

Expr fromDigits(const Expr& x, uint64_t radix, int64_t count) {
  Size numbers = ceilDiv(x.size(-1), count);
  Expr rows = x.fitted(-1, numbers * count).reshape(join(x.shape(0, -1), {numbers, count}));
  return (rows * powersOf(x, radix, count)).sum({-1}).squeeze(-1);
}

/// Cuts the stream of bits along the last axis into numbers of another width.
Expr recut(const Expr& x, int64_t from, int64_t to) {
  int64_t bits = std::gcd(from, to);
  return fromDigits(toDigits(x, uint64_t{1} << bits, from / bits), uint64_t{1} << bits, to / bits);
}

/// A group of `count` codes below `radix` is one number of `bits`.
struct Packing {
  explicit Packing(Node& node) {
    bool plain = node.has("bits");
    radix = plain ? 1 << node.integerIn("bits", 1, 8) : node.integerIn("radix", 2, 256);
    count = plain ? 1 : node.integerIn("group_size", 1, 63);
    int64_t values = 1;
    for (int64_t at = 0; at < count; ++at)
      if (__builtin_mul_overflow(values, radix, &values))
        throw Error("a group does not fit in 63 bits");
    bits = std::bit_width(uint64_t(values - 1));
    type = bits > 32 ? DType::U64 : DType::U32;
  }

  int64_t radix, count, bits;
  DType type;
};

int64_t wordBits(DType type) {
  if (type != DType::U8 && type != DType::U32)
    throw Error(format("its words are {}, but must be uint8 or uint32", nameOf(type)));
  return 8 * byteWidth(type);
}

Value importPack(Node& node) {
  Packing packing(node);
  int64_t axis = node.axis("axis", -1, node.input(0));
  DType word = node.type("output_type", DType::U8);
  Expr codes = node.input(0).moveAxis(axis, -1).to(packing.type);
  Expr groups = fromDigits(codes, packing.radix, packing.count);
  return recut(groups, packing.bits, wordBits(word)).to(word).moveAxis(-1, axis);
}

Value importUnpack(Node& node) {
  Packing packing(node);
  int64_t axis = node.axis("axis", -1, node.input(0)), bits = wordBits(node.input(0).type());
  Expr words = node.input(0).moveAxis(axis, -1).to(packing.type);
  Size count = node.count(1);
  node.g.requireEqual(words.size(-1), ceilDiv(ceilDiv(count, packing.count) * packing.bits, bits),
                      "its count does not fit its number of words");
  Expr codes = toDigits(recut(words, bits, packing.bits), packing.radix, packing.count);
  return codes.slice(-1, 0, count).to(DType::U8).moveAxis(-1, axis);
}

/// The fields of all blocks of a tensor, each as a matrix with a row for each block.
struct Blocks {
  Expr all;

  Expr bytes(int64_t at, int64_t count) const { return all.slice(1, at, count); }
  Expr signedBytes(int64_t at, int64_t count) const {
    return reals(bytes(at, count).to(DType::I8));
  }

  Expr real(int64_t at, DType type = DType::F16) const {
    Expr word = fromDigits(bytes(at, byteWidth(type)).to(DType::U32), 256, byteWidth(type));
    return reals(all.like(all.g().bitcast(type == DType::F16 ? word.to(DType::U16) : word, type)));
  }

  /// Each `run` of bytes gives the low `bits` of them all, then their next bits, and so on.
  Expr planes(int64_t at, int64_t count, int64_t bits, int64_t run) const {
    Expr runs = bytes(at, count).reshape({all.size(0), count / run, 1, run});
    Expr shifts = (iota(all.g(), 8 / bits, DType::U8) * bits).along(2, 4);
    return ((runs >> shifts) & ((1 << bits) - 1)).reshape({all.size(0), count * 8 / bits});
  }

  Expr nibbles(int64_t at) const { return planes(at, 16, 4, 16); }
  /// The fifth bits are a 32-bit word before the nibbles.
  Expr fiveBits(int64_t at) const { return reals(nibbles(at + 4) | planes(at, 4, 1, 1) << 4); }

  Expr lookUp(const Expr& codes, const std::vector<double>& table) const {
    Value values = all.g().constant(Tensor::fromDoubles(DType::F32, {16}, table));
    return all.like(values).take(codes.to(DType::I32), 0);
  }

  static Expr reals(const Expr& x) { return x.to(DType::F32); }
};

/// Each of a block's `scales` and `offsets` serves an equal run of its codes.
Expr bySubBlock(const Expr& codes, const Expr& scales, const Expr& offsets = {}) {
  Size parts = scales.size(1);
  Expr runs = Blocks::reals(codes).reshape({codes.size(0), parts, floorDiv(codes.size(1), parts)});
  return offsets ? runs * scales.unsqueeze(2) - offsets.unsqueeze(2) : runs * scales.unsqueeze(2);
}

/// Q4_K and Q5_K have eight scales and eight offsets of six bits in twelve bytes.
Expr withSixBitScales(const Blocks& b, const Expr& codes) {
  auto field = [&](int64_t at, int64_t nibble) {
    Expr last = ((b.bytes(12, 4) >> 4 * nibble) & 15) | (b.bytes(at, 4) >> 6) << 4;
    return Blocks::reals(concat({b.bytes(at, 4) & 63, last}, 1));
  };
  return bySubBlock(codes, b.real(0) * field(4, 0), b.real(2) * field(8, 1));
}

Expr decodeMxfp4(const Blocks& b) {
  // The table holds twice the values, so the scale is 2^(e - 128), which is denormal below e = 2.
  Expr e = b.bytes(0, 1).to(DType::U32), bits = select(e < 2, e.like(1 << 21) << e, (e - 1) << 23);
  return b.lookUp(b.nibbles(1), {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}) *
         e.g().bitcast(bits, DType::F32);
}

struct Format {
  const char* name;
  int64_t elements, bytes;
  Expr (*decode)(const Blocks& b);
};

using B = const Blocks&;
constexpr Format kFormats[] = {
    {"gguf:q4_0", 32, 18, [](B b) { return b.real(0) * (Blocks::reals(b.nibbles(2)) - 8); }},
    {"gguf:q4_1", 32, 20, [](B b) { return b.real(0) * Blocks::reals(b.nibbles(4)) + b.real(2); }},
    {"gguf:q5_0", 32, 22, [](B b) { return b.real(0) * (b.fiveBits(2) - 16); }},
    {"gguf:q5_1", 32, 24, [](B b) { return b.real(0) * b.fiveBits(4) + b.real(2); }},
    {"gguf:q8_0", 32, 34, [](B b) { return b.real(0) * b.signedBytes(2, 32); }},
    {"gguf:q8_1", 32, 36, [](B b) { return b.real(0) * b.signedBytes(4, 32); }},
    {"gguf:q2_k", 256, 84,
     [](B b) {
       return bySubBlock(b.planes(16, 64, 2, 32), b.real(80) * Blocks::reals(b.bytes(0, 16) & 15),
                         b.real(82) * Blocks::reals(b.bytes(0, 16) >> 4));
     }},
    {"gguf:q3_k", 256, 110,
     [](B b) {
       Expr codes = Blocks::reals(b.planes(32, 64, 2, 32) | b.planes(0, 32, 1, 32) << 2) - 4;
       Expr scales = Blocks::reals(b.planes(96, 8, 4, 8) | b.planes(104, 4, 2, 4) << 4) - 32;
       return bySubBlock(codes, b.real(108) * scales);
     }},
    {"gguf:q4_k", 256, 144, [](B b) { return withSixBitScales(b, b.planes(16, 128, 4, 32)); }},
    {"gguf:q5_k", 256, 176,
     [](B b) {
       return withSixBitScales(b, b.planes(48, 128, 4, 32) | b.planes(16, 32, 1, 32) << 4);
     }},
    {"gguf:q6_k", 256, 210,
     [](B b) {
       Expr codes = Blocks::reals(b.planes(0, 128, 4, 64) | b.planes(128, 64, 2, 32) << 4) - 32;
       return bySubBlock(codes, b.real(208) * b.signedBytes(192, 16));
     }},
    {"gguf:q8_k", 256, 292, [](B b) { return b.real(0, DType::F32) * b.signedBytes(4, 256); }},
    {"gguf:iq4_nl", 32, 18,
     [](B b) {
       return b.real(0) * b.lookUp(b.nibbles(2), {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13,
                                                  25, 38, 53, 69, 89, 113});
     }},
    {"gguf:mxfp4", 32, 17, decodeMxfp4},
};

Value importDequantizePacked(Node& node) {
  std::string name = node.text("format");
  const Format* kind = llvm::find_if(kFormats, [&](const Format& f) { return f.name == name; });
  if (kind == std::end(kFormats))
    throw Error(format("format={} is not supported", quote(name)),
                "quantise the model to one of the formats that docs/operators.md lists");
  Dims dims = node.integers("shape");
  int64_t blocks = checkedByteSize(DType::U8, dims) / kind->elements;
  if (dims.empty() || dims.back() % kind->elements != 0 || node.input(0).type() != DType::U8)
    throw Error(format("it needs bytes, and rows of whole blocks of {}", kind->elements));
  Expr bytes = node.shaped(0, {blocks * kind->bytes}).reshape({blocks, kind->bytes});
  return kind->decode({bytes})
      .reshape({dims.begin(), dims.end()})
      .to(node.type("output_dtype", DType::F32));
}

} // namespace

Operators packingOperators() {
  return {
      {.name = "DequantizePacked",
       .import = importDequantizePacked,
       .note = "The GGUF formats q4_0, q4_1, q5_0, q5_1, q8_0, q8_1, q2_k to q6_k, q8_k, iq4_nl "
               "and mxfp4."},
      {"Pack", importPack},
      {"Unpack", importUnpack},
  };
}

} // namespace wherry::onnx_import
