#include "compiler/import/tflite/integer.h"

#include <bit>
#include <cmath>

namespace wherry::tflite_import {
namespace {

constexpr int64_t kOne = int64_t{1} << 31;

/// A factor as value * 2^(exponent - 31).
struct Multiplier {
  int64_t value = 0;
  int exponent = 0;
};

/// Under this factor or any larger one, whatever is not 0 saturates.
constexpr double kLargestFactor = 0x1p29;

double checkedFactor(double factor) {
  if (!(factor >= 0))
    throw Error(format("its scales give a factor of {}, which is out of range", factor),
                "calibrate and quantise the model again");
  return std::min(factor, kLargestFactor);
}

Multiplier nearestMultiplier(double factor) {
  Multiplier m;
  m.value = std::llround(std::frexp(factor, &m.exponent) * kOne);
  if (m.value == kOne)
    m = {kOne / 2, m.exponent + 1};
  return m.exponent < -31 ? Multiplier() : m;
}

/// Of the multipliers around a factor, the one with which rounding once, halves upwards, agrees
/// with double precision at the most of the points where a byte's value changes.
Multiplier faithfulMultiplier(double factor) {
  Multiplier nearest = nearestMultiplier(factor), best = nearest;
  int shift = 31 - nearest.exponent, fewest = INT32_MAX;
  for (int64_t value : {nearest.value, nearest.value + 1, nearest.value - 1}) {
    if (fewest == 0 || nearest.value == 0 || value == kOne)
      continue;
    int wrong = 0;
    for (int step = -255; step <= 256; ++step) {
      double edge = std::clamp((step - 0.5) / factor, -0x1p31 + 2, 0x1p31 - 2);
      for (int64_t x = std::llround(edge) - 1; x <= std::llround(edge) + 1; ++x)
        wrong += (x * value + (int64_t{1} << (shift - 1))) >> shift != std::llround(x * factor);
    }
    if (wrong < fewest)
      std::tie(best.value, fewest) = std::pair(value, wrong);
  }
  return best;
}

Expr apply(Fn fn, const Expr& x, const Factors& factors, int64_t axis,
           Multiplier (*choose)(double)) {
  Dims values, shifts, limits;
  std::map<double, Multiplier> chosen;
  for (double given : factors) {
    double factor = checkedFactor(given);
    limits.push_back(factor < 0x1p16 ? INT32_MAX : static_cast<int64_t>(0x1p30 / factor));
    if (!chosen.contains(factor))
      chosen[factor] = choose(factor);
    values.push_back(chosen[factor].value);
    shifts.push_back(31 - chosen[factor].exponent);
  }
  Expr kept = x;
  if (llvm::count(limits, INT32_MAX) < std::ssize(limits))
    kept = clamp(x, -perChannel(x, axis, limits), perChannel(x, axis, limits));
  return x.like(x.g().map(fn, {kept, perChannel(x, axis, values), perChannel(x, axis, shifts)}));
}

/// Multiplies by two halves of the factor in turn, which together are as fine as a double.
Expr rescaleWide(const Expr& x, const Factors& factors, int64_t axis) {
  Dims limits, highs, lows, widths, halves, shifts;
  for (double given : factors) {
    double factor = std::max(checkedFactor(given), 0x1p-49);
    // Anything beyond the limit saturates.
    limits.push_back(std::llround(std::min(0x1p17 / factor, 0x1p47)) + 1);
    int width = 61 - std::bit_width(static_cast<uint64_t>(limits.back())), exponent = 0;
    double digits = std::ldexp(std::frexp(factor, &exponent), width);
    highs.push_back(static_cast<int64_t>(digits));
    lows.push_back(static_cast<int64_t>(std::ldexp(digits - std::floor(digits), width)));
    widths.push_back(width);
    shifts.push_back(width - exponent);
    halves.push_back(int64_t{1} << (shifts.back() - 1));
  }
  auto each = [&](const Dims& values) { return perChannel(x, axis, values); };
  Expr size = min(abs(x), each(limits));
  Expr product = size * each(highs) + ((size * each(lows)) >> each(widths));
  Expr rounded = (product + each(halves)) >> each(shifts);
  return select(x < 0, -rounded, rounded).to(DType::I32);
}

} // namespace

Expr rescale(const Expr& x, const Factors& factors, int64_t axis) {
  if (x.type() == DType::I32)
    return apply(Fn::RescaleTwice, x, factors, axis, nearestMultiplier);
  if (llvm::any_of(factors, [](double factor) { return checkedFactor(factor) >= 0.999 * 0x1p14; }))
    return rescaleWide(x, factors, axis);
  Dims values, halves, shifts;
  for (double factor : factors) {
    Multiplier m = nearestMultiplier(factor);
    values.push_back(std::min<int64_t>((m.value + (1 << 15)) >> 16, INT16_MAX));
    shifts.push_back(15 - m.exponent);
    halves.push_back(int64_t{1} << (shifts.back() - 1));
  }
  Expr product = x * perChannel(x, axis, values) + perChannel(x, axis, halves);
  return (product >> perChannel(x, axis, shifts)).to(DType::I32);
}

Expr rescaleExactly(const Expr& x, const Factors& factors, int64_t axis, DType type) {
  if (x.type() == DType::I32 && byteWidth(type) == 1)
    return apply(Fn::Rescale, x, factors, axis, faithfulMultiplier);
  return rescaleWide(x.to(DType::I64), factors, axis);
}

Expr shiftRounding(const Expr& x, int64_t bits) {
  return bits == 0 ? x : (x + Size(int64_t{1} << (bits - 1)) - (x < 0).to(x.type())) >> bits;
}

Expr divideRounding(const Expr& x, const Expr& divisor) {
  Expr half = divisor >> 1;
  return select(x < 0, x - half, x + half) / divisor;
}

Expr saturate(const Expr& x, DType type) { return clamp(x, rangeOf(type).low, rangeOf(type).high); }

Range stepsWithin(const Declared& tensor, std::pair<double, double> bounds) {
  auto step = [&](double bound) {
    double steps = std::round(static_cast<float>(bound) / static_cast<float>(tensor.scale()));
    Range range = tensor.range();
    return static_cast<int64_t>(std::clamp<double>(steps + tensor.zero(), range.low, range.high));
  };
  return {step(bounds.first), step(bounds.second)};
}

Expr narrowed(const Expr& steps, const Declared& tensor, std::pair<double, double> bounds) {
  Range range = stepsWithin(tensor, bounds);
  return clamp(steps + tensor.zero(), range.low, range.high).to(tensor.type());
}

Expr narrowed(const Expr& steps, const Declared& tensor, fb::Activation activation) {
  return narrowed(steps, tensor, boundsOf(activation));
}

Expr requantized(const Node& node, size_t at) {
  Declared from = node.declared(at), to = node.result();
  if (from.stored == to.stored && (!from.isQuantized() || !to.isQuantized() ||
                                   (from.scales == to.scales && from.zeros == to.zeros)))
    return node.input(at);
  Expr steps = node.centred(at);
  return narrowed(from.scale() == to.scale() ? steps : rescale(steps, {from.scale() / to.scale()}),
                  to);
}

Expr bitLength(Expr x) {
  Expr length = x.like(0);
  for (int bits = 16; bits > 0; bits /= 2) {
    Expr high = x >> bits, more = high > 0;
    length = select(more, length + bits, length);
    x = select(more, high, x);
  }
  return length + x;
}

Expr squareRoot(const Expr& x, int bits) {
  Expr root = x.like(0);
  for (int bit = bits - 1; bit >= 0; --bit) {
    Expr trial = root + Size(int64_t{1} << bit);
    root = select(trial * trial <= x, trial, root);
  }
  return root;
}

} // namespace wherry::tflite_import
