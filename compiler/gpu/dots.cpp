// A product of bytes is a product of words, a quarter as deep, whose multiplication is the dot
// product. So it is tiled, split and staged as any other, and a load of a vector brings 16 steps.
#include "compiler/gpu/factors.h"
#include "compiler/gpu/featured.h"
#include "compiler/memory/place.h"

namespace wherry::gpu {
namespace {

constexpr int64_t kBytes = 4;

class Dots final : public Factors {
public:
  using Factors::Factors;

private:
  Vector multiplyAdd(Vector left, Vector right, Vector sum) const override {
    Vectors products;
    for (int lane = 0; lane < sum.lanes(); ++lane)
      products.emplace_back(
          k_,
          k_.intrinsic(Op::Dot, left.value().getType(), {left.value(), right.lane(lane).value()}),
          DType::I32);
    return sum + Vector::assemble(products);
  }
};

/// Zeros fill the last word along the axis.
Tensor inWords(const Tensor& bytes, int64_t axis) {
  Dims dims = bytes.dims();
  int64_t depth = dims[axis], inner = rowMajorStrides(dims)[axis];
  dims[axis] = ceilDiv(depth, kBytes);
  Tensor words(DType::I32, dims);
  const auto* from = bytes.data<int8_t>();
  for (int64_t line = 0; line < bytes.count() / inner; ++line) {
    int64_t step = line % depth, wordLine = line / depth * dims[axis] + step / kBytes;
    int8_t* to = words.data<int8_t>() + wordLine * inner * kBytes + step % kBytes;
    for (int64_t at = 0; at < inner; ++at)
      to[at * kBytes] = *from++;
  }
  return words;
}

Operand inWords(const Kernel& k, const Contraction& c) {
  Operand x = c.left;
  x.type = DType::I32;
  for (auto [axis, stride] : llvm::enumerate(x.strides))
    stride = axis == c.leftDepthAxis ? stride : floorDiv(stride, kBytes);
  auto isMultiple = [](const Size& size) { return size == 0 || exactDiv(size, 4 * kBytes); };
  Value value = k.sources()[x.number].value;
  // Each group of a convolution starts its depth further on.
  x.aligned = value && isMultiple(graph::placeOf(value).offset) && isMultiple(x.start) &&
              (c.batches == 1 || isMultiple(c.depth));
  x.start = floorDiv(x.start, kBytes);
  return x;
}

} // namespace

std::optional<std::string> scheduleDots(Kernel& k, const Contraction& c) {
  // A row that ends inside a word reads on, and the zeros among the weights drop what it finds.
  if (!k.gpu().dot || !c.weights || c.weights->type() != DType::I8 || c.weights->count() == 0 ||
      c.left.type != DType::I8 || c.type != DType::I32 || !k.isAligned(c.left, c.leftDepthAxis) ||
      (c.batches != 1 && !exactDiv(c.depth, kBytes)))
    return std::nullopt;
  k.forbidUnrolling();
  Tensor weights = inWords(*c.weights, c.rightDepthAxis);
  Contraction words = c;
  words.depth = ceilDiv(c.depth, Size(kBytes));
  words.left = inWords(k, c);
  words.weights = &weights;
  words.fill = static_cast<int32_t>(static_cast<uint8_t>(c.fill) * 0x01010101U);
  words.row = [&](Index batch, Index row) -> std::function<Run(Index)> {
    return [inBytes = c.row(batch, row)](Index tap) {
      Run run = inBytes(tap);
      return Run{run.offset / kBytes, run.present};
    };
  };
  words.panel = [&](Index batch, Index tap) {
    Indices at = c.panel(batch, tap);
    at[c.rightDepthAxis] = at[c.rightDepthAxis] / kBytes;
    return at;
  };
  return scheduleTiles(k, words, Dots(k, words, packedInStrips(k, words, weights, DType::I32))) +
         " dot";
}

} // namespace wherry::gpu
