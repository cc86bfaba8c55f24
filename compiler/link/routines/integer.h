// Integer arithmetic for CPUs that lack an instruction. Each routine is written in operations
// narrower than the one that it stands for, or it would be compiled into a call of itself.
#pragma once

#include <stdint.h>

namespace wherry::routines {

template <typename Word>
constexpr int kBits = 8 * sizeof(Word);

/// Hides a value from the optimiser, which would otherwise recognise the operation being spelled.
inline uint32_t opaque(uint32_t value) {
  asm("" : "+r"(value));
  return value;
}

inline int leadingZeros(uint32_t x) { return __builtin_clz(x); }
inline int leadingZeros(uint64_t x) { return __builtin_clzll(x); }

inline uint32_t high(uint64_t x) { return static_cast<uint32_t>(x >> 32); }
inline uint32_t low(uint64_t x) { return static_cast<uint32_t>(x); }
inline uint64_t join(uint32_t high, uint32_t low) {
  return uint64_t{opaque(high)} << 32 | opaque(low);
}

inline int countLeadingZeros(uint32_t x) {
  int count = 0;
  for (int step = 16; step; step >>= 1)
    if (opaque(x) >> (32 - step) == 0) {
      count += step;
      x <<= step;
    }
  return count + (x == 0);
}

template <typename Word>
struct Division {
  Word quotient, remainder;
};

/// Dividing by zero gives all ones and leaves the dividend, as RISC-V's instruction does.
template <typename Word>
Division<Word> divideUnsigned(Word dividend, Word divisor) {
  if (divisor == 0)
    return {~Word{0}, dividend};
  Word bit = 1, quotient = 0;
  for (; divisor <= dividend >> 1; bit <<= 1)
    divisor <<= 1;
  for (; bit; bit >>= 1, divisor >>= 1)
    if (dividend >= divisor) {
      dividend -= divisor;
      quotient |= bit;
    }
  return {quotient, dividend};
}

template <typename Word>
Division<Word> divideSigned(Word dividend, Word divisor) {
  bool below = dividend >> (kBits<Word> - 1), flips = divisor >> (kBits<Word> - 1);
  auto [quotient, remainder] =
      divideUnsigned(below ? -dividend : dividend, flips ? -divisor : divisor);
  return {below != flips ? -quotient : quotient, below ? -remainder : remainder};
}

template <typename Word>
Word multiplyByShifting(Word a, Word b) {
  Word product = 0;
  for (; b; b >>= 1, a <<= 1)
    product += b & 1 ? a : 0;
  return product;
}

/// For a CPU whose multiplier gives only the low 32 bits.
inline uint64_t multiplyByHalves(uint64_t a, uint64_t b) {
  uint32_t a0 = opaque(low(a) & 0xFFFF), a1 = low(a) >> 16;
  uint32_t b0 = opaque(low(b) & 0xFFFF), b1 = low(b) >> 16;
  uint32_t bottom = a0 * b0, middle = a1 * b0 + (bottom >> 16), cross = a0 * b1 + (middle & 0xFFFF);
  return join(a1 * b1 + (middle >> 16) + (cross >> 16) + high(a) * low(b) + low(a) * high(b),
              cross << 16 | (bottom & 0xFFFF));
}

inline uint64_t shiftLeft(uint64_t x, uint32_t count) {
  if (count & 32)
    return join(low(x) << (count & 31), 0);
  return join(high(x) << count | low(x) >> 1 >> (31 - count), low(x) << count);
}

inline uint64_t shiftRight(uint64_t x, uint32_t count) {
  if (count & 32)
    return join(0, high(x) >> (count & 31));
  return join(high(x) >> count, low(x) >> count | high(x) << 1 << (31 - count));
}

inline uint64_t shiftRightSigned(uint64_t x, uint32_t count) {
  return x >> 63 ? ~shiftRight(~x, count) : shiftRight(x, count);
}

} // namespace wherry::routines
