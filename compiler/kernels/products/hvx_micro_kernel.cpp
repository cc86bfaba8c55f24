// A packet has room for two products of a vector and a scalar word, but for only one of two
// vectors. So a group of the left operand stays in a scalar register. That form takes unsigned
// bytes in the vector, so the weights are stored with a bias, and one more sum for each row, of the
// bias alone, is taken off at the end.
#include "compiler/emit/integers.h"
#include "compiler/kernels/hvx.h"

namespace wherry {
namespace {

constexpr int kUnroll = 4;

/// A group as one word, of which only `readable` members may be read.
Vector loadGroup(const Dot& dot, const Pointer& from, int64_t readable) {
  if (readable >= dot.group && dot.group * byteWidth(dot.left) == 4)
    return reinterpret(from.load(dot.group), DType::I32);
  int bits = 32 / dot.group;
  Vector word;
  for (int at = 0; at < std::min<int64_t>(readable, dot.group); ++at) {
    Vector member = (from + at).load().convert(DType::I32);
    member = (member & member.like((1 << bits) - 1)) << bits * at;
    word = word ? word | member : member;
  }
  return word;
}

Vector multiplyAdd(const Dot& dot, Vector sums, Vector weights, Vector group) {
  // The form that also adds would saturate, and sums may wrap on the way.
  if (dot.group == 2)
    return sums + hvx("vdmpyhsat", DType::I32, 1, {weights, group});
  return hvx(dot.left == DType::U8 ? "vrmpyub.acc" : "vrmpybus.acc", DType::I32, 1,
             {sums, weights, group});
}

} // namespace

Dot withHvxWeights(Dot dot, const Tensor* weights) {
  int64_t low = INT8_MIN, high = dot.right == DType::I8 ? INT8_MAX : INT16_MAX;
  if (weights && dot.right != DType::I8) {
    low = high = 0;
    for (int64_t at = 0; at < weights->count(); ++at) {
      low = std::min(low, weights->getInteger(at));
      high = std::max(high, weights->getInteger(at));
    }
  }
  bool bytes = byteWidth(dot.left) == 1 && high - low <= UINT8_MAX;
  dot.group = bytes ? 4 : 2;
  dot.right = bytes ? DType::U8 : DType::I16;
  dot.bias = bytes ? -low : 0;
  return dot;
}

Tensor asHvxWeights(const Dot& dot, const Tensor& packed) {
  Tensor stored(dot.right, packed.dims());
  for (int64_t at = 0; at < packed.count(); ++at)
    stored.setInteger(at, packed.getInteger(at) + dot.bias);
  return stored;
}

Vector asHvxWeights(const Dot& dot, Vectors rows) {
  for (Vector& row : rows)
    row = row.convert(dot.right) + dot.bias;
  if (dot.group == 4)
    return interleave(rows);
  Vectors halves;
  for (int first : {0, 64})
    halves.push_back(zipHvx(someLanes(rows[0], first, 64), someLanes(rows[1], first, 64), 2));
  return concatenate(halves);
}

Tile multiplyInHvx(Kernel& k, const Dot& dot, Tile tile, ArrayRef<Pointer> rows,
                   const Groups& groups, const Panel& right) {
  int vectors = tile.vectors(), width = dot.lanes * dot.group;
  size_t products = tile.values.size();
  Vector bias = Vector::constant(k, dot.right, width, dot.bias);
  Vectors sums = tile.values;
  sums.resize(products + (dot.bias != 0 ? rows.size() : 0), sums[0].like(0));

  auto addStep = [&](Vectors sums, Index step, Index start) {
    Vectors weights;
    for (int v = 0; v < vectors; ++v)
      weights.push_back((right.from(step).data + v * width).load(width));
    for (auto [r, row] : llvm::enumerate(rows)) {
      Vector group = loadGroup(dot, row + start, groups.readable);
      for (int v = 0; v < vectors; ++v)
        sums[r * vectors + v] = multiplyAdd(dot, sums[r * vectors + v], weights[v], group);
      if (dot.bias != 0)
        sums[products + r] = multiplyAdd(dot, sums[products + r], bias, group);
    }
    return sums;
  };
  int64_t whole = groups.regular() / kUnroll * kUnroll;
  sums = k.loop(0, whole, kUnroll, sums, [&](Index first, Vectors sums) {
    for (int step = 0; step < kUnroll; ++step)
      sums = addStep(std::move(sums), first + step, (first + step) * dot.group);
    return sums;
  });
  for (int64_t step = whole; step < groups.count(); ++step)
    sums = addStep(std::move(sums), step, groups.startOf(step));

  for (size_t at = 0; at < products; ++at)
    tile.values[at] = dot.bias != 0 ? sums[at] - sums[products + at / vectors] : sums[at];
  return tile;
}

} // namespace wherry
