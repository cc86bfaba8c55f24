#include "compiler/import/common/random.h"

#include "base/module/seed.h"

#include <llvm/Support/xxhash.h>

#include <numbers>

namespace wherry::graph {
namespace {

constexpr int64_t kRounds = 10;
constexpr uint32_t kMultipliers[] = {0xD2511F53, 0xCD9E8D57};
constexpr uint32_t kKeySteps[] = {0x9E3779B9, 0xBB67AE85};

/// Any two keys give unrelated numbers, so it is enough to keep them apart. These are odd and share
/// no pattern: the fractions of the golden ratio and of the roots of 3, 5 and 7.
constexpr uint64_t kPerRun = 0x9E3779B97F4A7C15, kPerOperator = 0xBB67AE8584CAA73B,
                   kPerUse = 0x3C6EF372FE94F82B, kPerRound = 0xA54FF53A5F1D36F1;

Expr wide(Builder& g, const Dims& dims, const Dims& bits) {
  return {g, g.constant(Tensor::fromIntegers(DType::U64, dims, bits))};
}

Expr wide(Builder& g, uint64_t bits) { return wide(g, {}, {int64_t(bits)}); }

/// The first `count` words of the key's sequence.
Expr wordsOf(const Expr& key, const Size& count) {
  Size blocks = ceilDiv(count, 4);
  Expr counters = iota(key.g(), blocks, DType::U32).unsqueeze(0).pad(0, 0, 3);
  return philox(counters, key).moveAxis(0, 1).flat().slice(0, 0, count);
}

} // namespace

TensorInfo seedInput(bool repeatable) {
  return {.name = std::string(kSeedInput),
          .type = DType::I64,
          .shape = {1},
          .initial = Tensor::fromIntegers(DType::I64, {1}, Dims{repeatable})};
}

Expr nextSeed(const Expr& seed) {
  return (seed.to(DType::U64) + wide(seed.g(), kPerRun)).to(DType::I64);
}

Expr RandomKeys::next(const std::string& node, std::optional<uint64_t> own) {
  Builder& g = seed_.g();
  // A name, unlike a count, is the same whichever branches were decided while compiling.
  uint64_t offset = own.value_or(llvm::xxh3_64bits(node)) * kPerOperator + uses_[node]++ * kPerUse;
  // Sizes that are not constant are made where the builder stands.
  Operation* here = g.sizes({Size::symbol("round", {0, 1})}, {}).getDefiningOp();
  Expr key = seed_.reshape({}).to(DType::U64) + wide(g, offset);
  uint64_t step = kPerRound;
  for (auto loop = here->getParentOfType<LoopOp>(); loop; loop = loop->getParentOfType<LoopOp>()) {
    key = key + key.like(loop.getRound()) * wide(g, step);
    step *= kPerRound;
  }
  here->erase();
  return key;
}

// A round multiplies words 0 and 2, and each product's halves are two words of the next round. Kept
// as one tensor of products, a round is one layer, and the same kernel serves most of them.
Expr philox(const Expr& counters, const Expr& key) {
  Builder& g = key.g();
  Dims steps;
  for (int64_t round = 0; round < kRounds; ++round)
    steps.insert(steps.end(), {kKeySteps[0] * round, kKeySteps[1] * round});
  Expr keys = (key >> wide(g, {2, 1}, {0, 32})) + wide(g, {kRounds, 2, 1}, steps);
  Expr multipliers = wide(g, {2, 1}, {kMultipliers[0], kMultipliers[1]});
  Expr words = counters.reshape({2, 2, counters.size(1)}).to(DType::U64);
  Expr even = words.at(1, 0), odd = words.at(1, 1);
  for (int64_t round = 0; round < kRounds; ++round) {
    Expr products = ((even & double(UINT32_MAX)) * multipliers).reversed(0);
    even = (products >> 32).map(Fn::Xor, odd).map(Fn::Xor, keys.at(0, round));
    odd = products;
  }
  return stack({even.to(DType::U32), odd.to(DType::U32)}, 1).reshape(counters.shape());
}

Expr drawUniform(const Expr& key, const Shape& shape, DType type) {
  Size count = product(shape);
  if (type != DType::F64)
    return ((wordsOf(key, count) >> 8).to(DType::F32) * 0x1p-24).reshape(shape);
  Expr pairs = wordsOf(key, count * 2).reshape({count, 2}).to(DType::U64);
  return (((pairs.at(1, 0) << 21) | (pairs.at(1, 1) >> 11)).to(type) * 0x1p-53).reshape(shape);
}

// Box and Muller's method.
Expr drawNormal(const Expr& key, const Shape& shape, DType type) {
  Expr pairs = drawUniform(key, {product(shape), 2}, type);
  Expr radius = sqrt(abs(log(1 - pairs.at(1, 0)) * 2));
  return (radius * (pairs.at(1, 1) * (2 * std::numbers::pi)).map(Fn::Cos)).reshape(shape);
}

Expr drawClasses(const Expr& key, const Expr& logits, const Size& count) {
  Size classes = logits.size(1);
  key.g().requireAtLeast(classes, 1, "it has no classes to draw from");
  Expr ends = logits.widened().softmax(1).accumulate(Fn::Add, 1);
  // A point stays below the last end, so a class of probability 0 is never drawn.
  Expr points =
      drawUniform(key, {logits.size(0), count}, ends.type()) * ends.slice(1, classes - 1, 1);
  return (ends.unsqueeze(1) <= points.unsqueeze(2)).to(DType::I32).sum({2}).squeeze(2);
}

} // namespace wherry::graph
