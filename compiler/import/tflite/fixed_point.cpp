#include "compiler/import/tflite/fixed_point.h"

#include "compiler/import/tflite/integer.h"

#include <cmath>

namespace wherry::tflite_import {
namespace {

constexpr int64_t kSegments = 512;

/// The entries of a table at `index` and after it, in int32.
std::pair<Expr, Expr> neighbours(const Tensor& table, const Expr& index) {
  Expr entries = index.like(index.g().constant(table));
  auto from = [&](int64_t first) {
    return entries.slice(0, first, table.count() - 1).take(index, 0).to(DType::I32);
  };
  return {from(0), from(1)};
}

/// The logistic function of x / 24 / 2^bits, for x that is not negative, times 2^(16 + bits).
Expr tabledLogistic(const Expr& x, int bits, int64_t beyond) {
  Tensor table(DType::U16, {256});
  for (int at = 0; at < 256; ++at) {
    double y = 1 / (1 + std::exp(-at / 24.0)), bend = y * (1 - y) * (2 * y - 1);
    // Each point is raised by half of what the chord beside it sags.
    table.setDouble(at, std::min(std::round(65536 * (y + bend / (16 * 24 * 24))), 65535.0));
  }
  Expr segment = x >> bits;
  auto [low, high] = neighbours(table, min(segment, 254));
  return select(segment < 255, (low << bits) + (x & ((1 << bits) - 1)) * (high - low), beyond);
}

/// x * scale in units of 1 / (3 * 4096), by a multiplier of 15 bits that is rounded down.
Expr inTableUnits(const Expr& x, double scale) {
  double multiplier = std::min(scale * 3 * 4096, 65535.0);
  int shift = 0;
  for (; multiplier <= 32767 / 2.0 && shift < 30; ++shift)
    multiplier *= 2;
  return (x * std::floor(multiplier) + ((1 << shift) >> 1)) >> shift;
}

/// A product, with 15 bits fewer after the point than its factors have together.
Expr times(const Expr& a, const Operand& b) { return (a * b + (1 << 14)) >> 15; }
Expr doubled(const Expr& x, int count) { return saturate(x * (1 << count), DType::I16); }
double fixed(double value, int wholeBits = 0) {
  return std::round(std::ldexp(value, 15 - wholeBits));
}

/// exp(x) in Q15, for x that is not positive: a Taylor series about -1/8 for what x has beyond
/// whole quarters, and a factor for each bit of those.
Expr exponential(const Expr& x, int wholeBits) {
  int point = 15 - wholeBits, quarter = 1 << (point - 2);
  Expr rest = (x & (quarter - 1)) - quarter, quarters = rest - x;
  Expr t = doubled(rest, wholeBits) + fixed(0.125), square = times(t, t);
  Expr higher = times(shiftRounding(times(square, square), 2) + times(square, t), fixed(1.0 / 3));
  double centre = fixed(std::exp(-0.125));
  Expr y = saturate(times(t + shiftRounding(higher + square, 1), centre) + centre, DType::I16);
  for (int bit = -2; bit < std::min(wholeBits, 5); ++bit)
    y = select(equal(quarters & (1 << (point + bit)), 0), y,
               times(y, fixed(std::exp(-std::exp2(bit)))));
  if (wholeBits > 5)
    y = select(x < -(32 << point), 0, y);
  return select(equal(x, 0), INT16_MAX, y);
}

/// 2 / (1 + x) with 2 bits before the point, for x in Q15 from 0 to 1.
Expr twiceReciprocal(const Expr& x) {
  Expr half = (x + (1 << 15)) >> 1, y = times(half, fixed(-32.0 / 17, 2)) + fixed(48.0 / 17, 2);
  for (int round = 0; round < 3; ++round)
    y = y + doubled(times(y, fixed(1, 2) - times(half, y)), 2);
  return y;
}

/// As times(), for 32 bits in an int64.
Expr timesWide(const Expr& a, const Operand& b) { return (a * b + 0x1p30) >> 31; }

/// 1 / sqrt(x) as a Q31 multiplier and a shift to the right, by five rounds of Newton's method.
std::pair<Expr, Expr> inverseRoot(const Expr& x) {
  // x moves by pairs of bits until, with 3 bits before its point, it lies from 1/4 to 1.
  Expr pairs = ((31 - bitLength(x)) >> 1) - 1;
  Expr half = shiftRounding(select(pairs < 0, x >> 2, x << (pairs * 2)) >> 1, 1),
       y = x.like(0x1p28);
  for (int round = 0; round < 5; ++round) {
    Expr cube = saturate(timesWide(timesWide(y, y), y) * 64, DType::I32);
    y = saturate((timesWide(y, 0x1.8p28) - timesWide(half, cube)) * 8, DType::I32);
  }
  y = timesWide(y, std::round(std::sqrt(0.5) * 0x1p31)) << max(pairs - 11, 0);
  return {select(x <= 1, INT32_MAX, y), select(x <= 1, 0, max(11 - pairs, 0))};
}

} // namespace

Expr interpolated(const Expr& x, const Function& function, double scale, int64_t zero,
                  double resultScale) {
  double first = scale * (INT16_MIN - zero), step = scale * UINT16_MAX / kSegments;
  Expr points = iota(x.g(), 2 * kSegments + 1, DType::F32) * (step / 2) + first;
  std::vector<double> y = constantOf(function(points))->toDoubles();
  for (double& value : y)
    value = std::isnan(value)   ? 0
            : std::isinf(value) ? std::copysign(32768, value)
                                : value * 65536 / (resultScale * UINT16_MAX);
  Tensor table(DType::I16, {kSegments + 1});
  for (int64_t at = 0; at < kSegments; ++at) {
    // Each point moves by half of the error in the middle of the segment after it.
    double own = std::round(y[2 * at]), middle = std::round((own + y[2 * at + 2]) / 2);
    table.setDouble(at, own - std::round((middle - std::round(y[2 * at + 1])) / 2));
  }
  table.setDouble(kSegments, std::round(y.back()));
  auto [low, high] = neighbours(table, (x >> 7) + kSegments / 2.0);
  return low + (((high - low) * (x & 127) + 64) >> 7);
}

Expr logistic16(const Expr& x, double scale) {
  Expr t = inTableUnits(x, scale), y = tabledLogistic(abs(t), 9, INT16_MAX << 10);
  return select(t < 0, (1 << 25) + 511 - y, y + 512) >> 10;
}

Expr tanh16(const Expr& x, double scale) {
  Expr t = inTableUnits(x, scale), y = tabledLogistic(abs(t), 8, UINT16_MAX << 8) - (1 << 23);
  return select(t < 0, 127 - y, y + 128) >> 8;
}

Expr softmax16(const Expr& x, double scale) {
  constexpr double kExponentStep = 10.0 / UINT16_MAX, kFractionStep = 2.0 / UINT16_MAX;
  Expr below = rescale(x - x.reduce(Fn::Max, {-1}), {scale / kExponentStep});
  Expr powers = interpolated(saturate(below + INT16_MAX, DType::I16), graph::exp, kExponentStep,
                             INT16_MAX, kFractionStep);
  // The sum is 2^exponent * (1 + fraction).
  Expr sum = powers.sum({-1}), shifts = iota(x.g(), 31, DType::I32);
  Expr exponent = min(sum >> shifts, 1).sum({-1}) - 1;
  Expr fraction = ((sum.to(DType::I64) << (30 - exponent).to(DType::I64)) + (1 << 13)) >> 14;
  Expr reciprocal = interpolated(
      saturate(fraction.to(DType::I32) - (3 << 15), DType::I16),
      [](const Expr& f) { return 1 / (f + 1); }, 1.0 / UINT16_MAX, INT16_MIN, kFractionStep);
  return clamp((powers * reciprocal + (x.like(1) << (exponent - 1))) >> exponent, 0, INT16_MAX);
}

Expr gateLogistic(const Expr& x, int wholeBits) {
  Expr y = doubled(twiceReciprocal(exponential(-abs(x), wholeBits)), 1);
  return select(equal(x, 0), fixed(0.5), select(x < 0, INT16_MAX - y, y));
}

Expr gateTanh(const Expr& x, int wholeBits) {
  Expr y = doubled(twiceReciprocal(exponential(-abs(x), wholeBits + 1)) - fixed(1, 2), 2);
  return select(equal(x, 0), 0, select(x < 0, -y, y));
}

Expr normalizeRows(const Expr& x, double leastVariance) {
  int64_t count = extent("width", knownSizes("its width", {x.size(-1)})[0]);
  Expr wide = x.to(DType::I64), mean = wide.sum({-1}) * 1024 / count;
  Expr variance = ((wide * wide).sum({-1}) * Size((1 << 20) / count) - mean * mean) / 0x1p20;
  auto [multiplier, shift] = inverseRoot(select(variance < 1, leastVariance, variance));
  Expr y = timesWide(wide * 1024 - mean, multiplier), half = (shift.like(1) << shift) >> 1;
  return select(y < 0, -((half - y) >> shift), (y + half) >> shift).to(DType::I32);
}

} // namespace wherry::tflite_import
