// The tables behind NAME_self_test, and the sums that they hold. The compiler works these out from
// the reference's values, and the device from its own, with this same code.
//
// A layer's whole result would take too much flash, so it is boiled down to one word: the sum of
// its elements, each times a pseudo-random factor. For integers that is a hash, which must match.
// For floats the factors are ±1, so rounding errors mostly cancel, and a difference is allowed.
// None of it uses floating point, which the chip may not have.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace wherry::self_test {

constexpr int kAxes = 4;

/// Offsets count bytes from the start of the weights.
struct Layer {
  uint32_t name;
  /// Its weights start where the last layer's end.
  uint32_t weightsEnd, weightsHash;
  /// 0 if its result is not checked.
  uint32_t elementBytes;
  /// Of a float32 result, the exponent field of its typical element. 0 for integers.
  uint32_t exponent;
  uint32_t sum, allowed;
  uint32_t dims[kAxes], strides[kAxes];
};

inline uint32_t hash(const uint8_t* bytes, size_t count, uint32_t value = 2166136261) {
  for (size_t at = 0; at < count; ++at)
    value = (value ^ bytes[at]) * 16777619;
  return value;
}

/// A float as an integer that grows in proportion up to the typical element, which has 20 bits, and
/// as a logarithm from there on. So a huge element weighs no more in a sum than the others.
inline int32_t companded(uint32_t bits, uint32_t typicalExponent) {
  uint32_t size = bits & 0x7fffffff, exponent = size >> 23, shift = typicalExponent + 3 - exponent;
  // A NaN's sign and payload mean nothing.
  if (size > 0x7f800000)
    return 1 << 29;
  int32_t magnitude = exponent >= typicalExponent    ? (size - ((typicalExponent - 1) << 23)) >> 3
                      : shift >= 24 || exponent == 0 ? 0
                                                     : ((size & 0x7fffff) | 0x800000) >> shift;
  return bits >> 31 ? -magnitude : magnitude;
}

class Sum {
public:
  explicit Sum(const Layer& layer) : layer_(layer) {}

  void add(const uint8_t* element) {
    if (!layer_.exponent) {
      value = hash(element, layer_.elementBytes, value);
      return;
    }
    uint32_t bits = element[0] | element[1] << 8 | element[2] << 16 | uint32_t{element[3]} << 24;
    int32_t term = companded(bits, layer_.exponent);
    random_ = random_ * 1664525 + 1013904223;
    value += random_ >> 31 ? term : -term;
  }

  uint32_t value = 1;

private:
  const Layer& layer_;
  uint32_t random_ = 0;
};

} // namespace wherry::self_test
