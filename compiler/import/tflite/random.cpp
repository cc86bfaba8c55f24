// The random operators. Three draw from the model's seed, and have LiteRT's distributions but not
// its very numbers. StableHLO's is a function of a state that it is given, and has LiteRT's bits.
#include "compiler/import/common/random.h"

#include "compiler/import/tflite/operators.h"

#include <bit>

namespace wherry::tflite_import {
namespace {

/// Each draw moves the seed on, so one in a loop differs from round to round.
Expr nextKey(const Node& node) {
  const auto& options = node.options<fb::RandomOptions>();
  std::optional<uint64_t> own;
  if (options.seed() != 0 || options.seed2() != 0)
    own = std::rotl<uint64_t>(options.seed(), 32) ^ static_cast<uint64_t>(options.seed2());
  Expr seed = node.kept(0);
  node.keep(0, nextSeed(seed));
  return RandomKeys(seed).next(node.result().name, own);
}

Importer distribution(Expr (*draw)(const Expr&, const Shape&, DType)) {
  return [=](Node& node) {
    return node.stored(draw(nextKey(node), node.counts(0), node.result().type()));
  };
}

Value importMultinomial(Node& node) {
  Shape count = node.counts(1);
  checkLength("its number of samples", count.size(), 1);
  return drawClasses(nextKey(node), node.ranked(0, 2), count[0]).to(node.result().type());
}

Expr lowHalf(const Expr& x) { return x.to(DType::U32); }
Expr highHalf(const Expr& x) { return (x >> 32).to(DType::U32); }

/// Threefry2x32-20, of Salmon, Moraes, Dror and Shaw (2011), as uint32 [2, blocks].
Expr threefry(const Expr& counters, const Expr& key) {
  constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  Exprs keys{lowHalf(key), highHalf(key)};
  keys.push_back(keys[0].map(Fn::Xor, keys[1]).map(Fn::Xor, 0x1BD11BDA));
  Expr a = lowHalf(counters) + keys[0], b = highHalf(counters) + keys[1];
  for (int round = 1; round <= 20; ++round) {
    int by = kRotations[(round - 1) % 8], group = round / 4;
    a = a + b;
    b = ((b << by) | (b >> (32 - by))).map(Fn::Xor, a);
    if (round % 4 == 0) {
      a = a + keys[group % 3];
      b = b + keys[(group + 1) % 3] + group;
    }
  }
  return stack({a, b}, 0);
}

/// The state is a key, a counter and, for Philox, perhaps the counter's upper half.
Results importBitGenerator(Node& node) {
  fb::RngAlgorithm algorithm = node.options<fb::StablehloRngBitGeneratorOptions>().algorithm();
  bounded("algorithm", static_cast<int>(algorithm), 0, 2);
  node.typed(0, DType::U64);
  Expr state = node.ranked(0, 1);
  int64_t length =
      bounded("state's length", knownSizes("its state's length", state.shape())[0], 2, 3);
  Declared result = node.result(1);
  if (isFloat(result.type()) || result.bits() < 32)
    throw Error(format("it gives integers of 32 or 64 bits, and not {}", nameOf(result.type())));
  Shape shape = asShape(result.dims);
  Size words = product(shape) * (result.bits() / 32);
  Size blocks = ceilDiv(words, algorithm == fb::RngAlgorithm::THREEFRY ? 2 : 4);
  Expr key = state.at(0, 0), counters = iota(node.g, blocks, DType::U64) + state.at(0, 1), bits;
  if (algorithm == fb::RngAlgorithm::THREEFRY) {
    bits = threefry(counters, key);
  } else {
    Expr upper = state.at(0, length == 3 ? 2 : 0).broadcast({blocks});
    bits = philox(
        stack({lowHalf(counters), highHalf(counters), lowHalf(upper), highHalf(upper)}, 0), key);
  }
  bits = bits.moveAxis(0, 1).flat().slice(0, 0, words);
  if (result.bits() == 64) {
    bits = bits.reshape({product(shape), 2}).to(DType::U64);
    bits = bits.at(1, 0) | (bits.at(1, 1) << 32);
  }
  return Values{select(equal(iota(node.g, length), 1), state + blocks, state),
                bits.to(result.type()).reshape(shape)};
}

} // namespace

Operators randomOperators() {
  return {
      {"MULTINOMIAL", importMultinomial},
      {"RANDOM_STANDARD_NORMAL", distribution(drawNormal)},
      {"RANDOM_UNIFORM", distribution(drawUniform)},
      {"STABLEHLO_RNG_BIT_GENERATOR", importBitGenerator},
  };
}

} // namespace wherry::tflite_import
