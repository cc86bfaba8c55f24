// rescale(x, m, shift) + zero becomes (mulhigh(x << a, m) + b) >> c, which gives the same bits with
// no 64-bit lanes. The constants a, b and c are worked out here, once for each channel.
#include "compiler/isa/isa.h"
#include "compiler/rewrite/builder/builder.h"
#include "compiler/rewrite/ranges.h"
#include "compiler/rewrite/rewrites.h"

namespace wherry::graph {
namespace {

/// The number that the only user of `x` combines it with by `fn`, if it is such a map.
std::optional<int64_t> soleUse(Value x, Fn fn) {
  auto map = x.hasOneUse() ? dyn_cast<MapOp>(*x.user_begin()) : nullptr;
  if (!map || map.getFn() != fn || map.getOperand(0) != x || shapeOf(map) != shapeOf(x))
    return std::nullopt;
  return scalarOf(map.getOperand(1));
}

/// One value for each element of `like`, or a scalar if they are all equal.
Value constantLike(Builder& g, const Dims& values, const Tensor& like) {
  return llvm::all_equal(values)
             ? g.scalar(DType::I32, values[0])
             : g.constant(Tensor::fromIntegers(DType::I32, like.dims(), values));
}

void lower(MapOp map, int high) {
  const Tensor* shifts = constantOf(map.getOperand(2));
  if (!shifts || shifts->count() == 0)
    return;
  std::optional<int64_t> zero = soleUse(map, Fn::Add);
  Operation* last = zero ? *map->user_begin() : map;
  // Only results below zero round differently, and a Relu leaves none of those.
  std::optional<int64_t> floor = soleUse(last->getResult(0), Fn::Max);
  bool negatives = !floor || *floor < zero.value_or(0);

  Value x = map.getOperand(0);
  Range range = rangeOf(x);
  int64_t size = std::max(-range.low, range.high);
  Dims lefts, addends, nudges, rights;
  for (int64_t shift : shifts->toIntegers()) {
    // The high half must keep the bit at which the first rounding adds its half.
    bool twice = map.getFn() == Fn::RescaleTwice && shift > 31;
    int64_t left = std::max<int64_t>(high + 1 - (twice ? 31 : shift), 0);
    int64_t right = shift + left - high;
    if (left > 30 || right > 30 || size << left > INT32_MAX)
      return;
    int64_t addend = (int64_t{1} << (right - 1)) + twice + zero.value_or(0) * (int64_t{1} << right);
    if (((size << left) >> (high - 31)) + std::abs(addend) + 3 > INT32_MAX)
      return;
    lefts.push_back(left);
    addends.push_back(addend);
    nudges.push_back(twice && negatives ? -2 : 0);
    rights.push_back(right);
  }

  Builder g(last);
  Tensor like = *shifts;
  auto with = [&](Fn fn, Value y, const Dims& values) {
    return g.map(fn, {y, constantLike(g, values, like)});
  };
  auto any = [](const Dims& values) { return llvm::count(values, 0) < values.size(); };
  Value y = g.map(Fn::MulHigh, {any(lefts) ? with(Fn::ShiftLeft, x, lefts) : x, map.getOperand(1),
                                g.scalar(DType::I32, high)});
  y = with(Fn::Add, y, addends);
  if (any(nudges))
    y = g.add(y, with(Fn::And, g.map(Fn::ShiftRight, x, 31), nudges));
  replace(last, with(Fn::ShiftRight, y, rights));
}

} // namespace

void lowerRescales(Graph graph, const Processor& processor) {
  std::vector<MapOp> rescales;
  for (MapOp map : operationsOf<MapOp>(graph))
    if (map.getFn() == Fn::Rescale || map.getFn() == Fn::RescaleTwice)
      rescales.push_back(map);
  int high = instructionSetOf(processor).highShift;
  // Last first, since ranges are tighter for a rescale than for what it becomes.
  for (MapOp map : llvm::reverse(rescales))
    lower(map, high);
  eraseUnused(graph);
}

} // namespace wherry::graph
