#include "compiler/rewrite/quantized/softmax.h"

namespace wherry::graph {
namespace {

constexpr int kBits = 30;

/// exp(-rate * at) * 2^bits, for each `at` from 0 to 255.
Expr decay(const Expr& at, double rate, int bits) {
  Tensor table(DType::I32, {256});
  for (int64_t step = 0; step < table.count(); ++step)
    table.setDouble(step, std::nearbyint(std::ldexp(std::exp(-rate * step), bits)));
  return at.like(at.g().constant(table)).along(-1, at.rank()).gather(at, -1);
}

} // namespace

Value integerSoftmax(Builder& g, const WeightedSum& x, int64_t axis, const Grid& grid) {
  if (x.terms.size() != 1 || !x.offset.scalar() || x.error > 0)
    return nullptr;
  const Term& term = x.terms[0];
  double rate = term.scale.scalar().value_or(0);
  if (!isNarrow(term.values) || !term.zero.scalar() || rate <= 0)
    return nullptr;
  Expr values(g, term.values);
  Expr below = values.reduce(Fn::Max, {axis}).to(DType::I32) - values.to(DType::I32);

  // With a short row and a coarse grid, 32 bits are enough for the sum and for the division.
  bool isShort = Size(1024).isAtLeast(values.size(axis)) && byteWidth(grid.type) == 1 &&
                 grid.scale.least() >= 0x1p-12;
  int bits = isShort ? 20 : kBits;
  Expr powers = byteWidth(values.type()) == 1
                    ? decay(below, rate, bits)
                    : rescale(decay(below >> 8, rate * 256, kBits), decay(below & 255, rate, kBits),
                              2 * kBits - bits);
  // The largest power is 2^bits, so no sum is less.
  int quotientBits = isShort ? 16 : kBits;
  Expr sum = isShort ? powers.sum({axis}) >> double(bits + quotientBits - kBits)
                     : powers.to(DType::I64).sum({axis});
  Expr reciprocal = (std::exp2(isShort ? kBits : 2 * kBits) / sum).to(DType::I32);
  Term shares{rescale(powers, reciprocal, bits), 0, std::exp2(-quotientBits),
              std::exp2(quotientBits)};
  return roundTo(g, {{shares}, 0, std::exp2(1 - quotientBits)}, grid);
}

} // namespace wherry::graph
