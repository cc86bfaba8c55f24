// IEEE 754 arithmetic in integers, rounding to nearest even, for CPUs that lack an instruction.
//
// A finite number is taken apart into a sign, an exponent and a significand whose leading one is at
// the second bit from the top of its word. That leaves a bit above for a carry, and at least seven
// below the result's last place, the lowest of which remembers whether anything nonzero was shifted
// out. Every operation then ends in the same pack(), which rounds once.
#pragma once

#include "compiler/link/routines/integer.h"

namespace wherry::routines {

template <typename Word>
Word shiftRightSticky(Word value, int count) {
  if (count >= kBits<Word>)
    return value != 0;
  Word kept = value >> count;
  return kept | ((kept << count) != value);
}

/// Twice a word, for the exact product inside a fused multiply-add.
template <typename Word>
struct Wide {
  Word high, low;

  bool operator<(Wide other) const {
    return high != other.high ? high < other.high : low < other.low;
  }
  Wide operator+(Wide other) const {
    Word sum = low + other.low;
    return {high + other.high + (sum < low), sum};
  }
  Wide operator-(Wide other) const {
    return {high - other.high - (low < other.low), low - other.low};
  }

  Wide shiftedRightSticky(int count) const {
    if (count == 0)
      return *this;
    if (count >= kBits<Word>)
      return {0, shiftRightSticky(high, count - kBits<Word>) | (low != 0)};
    return {high >> count, high << (kBits<Word> - count) | shiftRightSticky(low, count)};
  }
};

inline Wide<uint32_t> multiplyWide(uint32_t a, uint32_t b) {
  uint64_t product = uint64_t{a} * b;
  return {static_cast<uint32_t>(product >> 32), static_cast<uint32_t>(product)};
}

inline Wide<uint64_t> multiplyWide(uint64_t a, uint64_t b) {
  uint64_t a0 = opaque(a), a1 = a >> 32, b0 = opaque(b), b1 = b >> 32;
  uint64_t low = a0 * b0, middle = a1 * b0 + (low >> 32), cross = a0 * b1 + (middle & UINT32_MAX);
  return {a1 * b1 + (middle >> 32) + (cross >> 32), cross << 32 | (low & UINT32_MAX)};
}

template <typename WordType, int kExponentBits, int kFractionBits>
struct Float {
  using Word = WordType;
  static constexpr int kLead = kBits<Word> - 2;
  static constexpr int kGuard = kLead - kFractionBits;
  static constexpr int kBias = (1 << (kExponentBits - 1)) - 1;
  static constexpr Word kSign = Word{1} << (kExponentBits + kFractionBits);
  static constexpr Word kHidden = Word{1} << kFractionBits;
  static constexpr Word kInfinity = kSign - kHidden;
  static constexpr Word kNan = kInfinity | kHidden >> 1;

  /// significand * 2^(exponent - kLead)
  struct Parts {
    int exponent;
    Word significand;
  };

  static Word magnitude(Word x) { return x & (kSign - 1); }
  static bool isNan(Word x) { return magnitude(x) > kInfinity; }
  static bool isInfinite(Word x) { return magnitude(x) == kInfinity; }
  static bool isZero(Word x) { return magnitude(x) == 0; }
  /// Zero, infinite or NaN.
  static bool isSpecial(Word x) { return magnitude(x) - 1 >= kInfinity - 1; }

  /// `significand` is not zero.
  static Parts normalize(int exponent, Word significand) {
    if (significand >> (kLead + 1))
      return {exponent + 1, significand >> 1 | (significand & 1)};
    if (significand >> kLead)
      return {exponent, significand};
    int shift = leadingZeros(significand) - 1;
    return {exponent - shift, significand << shift};
  }

  /// `x` is not special.
  static Parts unpack(Word x) {
    int field = static_cast<int>(magnitude(x) >> kFractionBits);
    Word fraction = x & (kHidden - 1);
    return field ? Parts{field - kBias, (fraction | kHidden) << kGuard}
                 : normalize(1 - kBias, fraction << kGuard);
  }

  static Word pack(Word sign, int exponent, Word significand) {
    Parts parts = normalize(exponent, significand);
    if (parts.exponent > kBias)
      return sign | kInfinity;
    if (parts.exponent < 1 - kBias)
      parts = {1 - kBias, shiftRightSticky(parts.significand, 1 - kBias - parts.exponent)};
    Word odd = parts.significand >> kGuard & 1;
    Word rounded = (parts.significand + (Word{1} << (kGuard - 1)) - 1 + odd) >> kGuard;
    // The leading one, and a carry out of rounding, both add to the exponent's field.
    return sign | ((static_cast<Word>(parts.exponent + kBias - 1) << kFractionBits) + rounded);
  }

  static Word add(Word a, Word b) {
    Word big = magnitude(a) < magnitude(b) ? b : a, small = a ^ b ^ big;
    bool opposed = (a ^ b) & kSign;
    if (isSpecial(big) || isSpecial(small)) {
      if (isNan(big) || (isInfinite(small) && opposed))
        return kNan;
      return isZero(big) ? a & b : big;
    }
    Parts x = unpack(big), y = unpack(small);
    Word aligned = shiftRightSticky(y.significand, x.exponent - y.exponent);
    Word sum = opposed ? x.significand - aligned : x.significand + aligned;
    return sum ? pack(big & kSign, x.exponent, sum) : 0;
  }

  static Word multiply(Word a, Word b) {
    Word sign = (a ^ b) & kSign;
    if (isSpecial(a) || isSpecial(b)) {
      bool infinite = isInfinite(a) || isInfinite(b), zero = isZero(a) || isZero(b);
      if (isNan(a) || isNan(b) || (infinite && zero))
        return kNan;
      return infinite ? sign | kInfinity : sign;
    }
    Parts x = unpack(a), y = unpack(b);
    Wide<Word> product = multiplyWide(x.significand << 1, y.significand << 1);
    return pack(sign, x.exponent + y.exponent, product.high | (product.low != 0));
  }

  static Word divide(Word a, Word b) {
    Word sign = (a ^ b) & kSign;
    if (isSpecial(a) || isSpecial(b)) {
      if (isNan(a) || isNan(b) || magnitude(a) == magnitude(b))
        return kNan;
      return isInfinite(a) || isZero(b) ? sign | kInfinity : sign;
    }
    Parts x = unpack(a), y = unpack(b);
    Word quotient = 0, rest = x.significand;
    for (int step = 0; step < kFractionBits + 3; ++step, rest <<= 1) {
      bool fits = rest >= y.significand;
      quotient = quotient << 1 | fits;
      rest -= fits ? y.significand : 0;
    }
    return pack(sign, x.exponent - y.exponent, quotient << (kGuard - 2) | (rest != 0));
  }

  /// C's fmod: exact, and with the sign of `a`.
  static Word remainder(Word a, Word b) {
    if (isNan(a) || isNan(b) || isInfinite(a) || isZero(b))
      return kNan;
    if (magnitude(a) < magnitude(b))
      return a;
    Parts x = unpack(a), y = unpack(b);
    Word rest = x.significand;
    for (int step = x.exponent - y.exponent;; --step, rest <<= 1) {
      rest -= rest >= y.significand ? y.significand : 0;
      if (step == 0)
        return rest ? pack(a & kSign, y.exponent, rest) : a & kSign;
    }
  }

  static Word squareRoot(Word a) {
    if (isZero(a) || a == kInfinity)
      return a;
    if (a > kInfinity)
      return kNan;
    Parts x = unpack(a);
    // With an even exponent the radicand is in [1, 4). Its root comes a bit a step.
    Word rest = x.significand >> (2 - (x.exponent & 1)), root = 0;
    for (Word bit = Word{1} << (kLead - 2); bit >> (kGuard - 3); bit >>= 1, rest <<= 1)
      if (rest >= 2 * root + bit) {
        rest -= 2 * root + bit;
        root += bit;
      }
    return pack(0, x.exponent >> 1, root << 2 | (rest != 0));
  }

  static Word multiplyAdd(Word a, Word b, Word c) {
    if (isSpecial(a) || isSpecial(b))
      return add(multiply(a, b), c);
    if (isSpecial(c))
      return isZero(c) ? multiply(a, b) : add(c, 0);
    Parts x = unpack(a), y = unpack(b), z = unpack(c);
    // Both terms have their units at bit kLead - 1 of the high word.
    Wide<Word> product = multiplyWide(x.significand << 1, y.significand);
    Wide<Word> addend = {z.significand >> 1, 0};
    int exponent = x.exponent + y.exponent;
    if (exponent < z.exponent) {
      product = product.shiftedRightSticky(z.exponent - exponent);
      exponent = z.exponent;
    }
    addend = addend.shiftedRightSticky(exponent - z.exponent);
    Word sign = (product < addend ? c : a ^ b) & kSign;
    Wide<Word> sum = product + addend;
    if ((a ^ b ^ c) & kSign)
      sum = product < addend ? addend - product : product - addend;
    if (!sum.high && !sum.low)
      return 0;
    for (; sum.high >> kLead == 0; --exponent)
      sum = sum + sum;
    return pack(sign, exponent + 1, sum.high | (sum.low != 0));
  }

  /// -1, 0 or 1 as `a` is less than, equal to or greater than `b`.
  static int compare(Word a, Word b, int ifUnordered) {
    if (isNan(a) || isNan(b))
      return ifUnordered;
    if (a == b || isZero(a | b))
      return 0;
    return (a < b) != (((a | b) & kSign) != 0) ? -1 : 1;
  }

  /// Truncates. What is out of range saturates, and NaN gives 0.
  template <typename Unsigned>
  static Unsigned toInteger(Word a, bool isSigned) {
    bool negative = a & kSign;
    if (isNan(a) || magnitude(a) < static_cast<Word>(kBias) << kFractionBits ||
        (negative && !isSigned))
      return 0;
    Parts x = unpack(a);
    if (x.exponent >= kBits<Unsigned> - isSigned)
      return (~Unsigned{0} >> isSigned) + negative;
    Unsigned size = x.exponent > kLead
                        ? static_cast<Unsigned>(x.significand) << (x.exponent - kLead)
                        : static_cast<Unsigned>(x.significand >> (kLead - x.exponent));
    return negative ? -size : size;
  }

  template <typename Unsigned>
  static Word fromInteger(Unsigned value, bool isSigned) {
    bool negative = isSigned && value >> (kBits<Unsigned> - 1);
    return value ? scaled(negative, negative ? -value : value, 0) : 0;
  }

  template <typename Other>
  static Word from(typename Other::Word a) {
    bool negative = a & Other::kSign;
    if (Other::isSpecial(a))
      return (negative ? kSign : 0) | (Other::isNan(a) ? kNan : (Other::isZero(a) ? 0 : kInfinity));
    typename Other::Parts x = Other::unpack(a);
    return scaled(negative, x.significand, x.exponent - Other::kLead);
  }

  /// ±size * 2^power, where `size` is not zero and may be wider than a word.
  template <typename Unsigned>
  static Word scaled(bool negative, Unsigned size, int power) {
    if constexpr (sizeof(Unsigned) > sizeof(Word))
      if (int excess = kBits<Unsigned> - kBits<Word> - leadingZeros(size); excess > 0) {
        size = shiftRightSticky(size, excess);
        power += excess;
      }
    return pack(negative ? kSign : 0, power + kLead, static_cast<Word>(size));
  }
};

using F16 = Float<uint32_t, 5, 10>;
using BF16 = Float<uint32_t, 8, 7>;
using F32 = Float<uint32_t, 8, 23>;
using F64 = Float<uint64_t, 11, 52>;

} // namespace wherry::routines
