// Division that needs no helper from libgcc, which the cross builds do not have: Hexagon and some
// ARMv7 cores lack the instruction altogether, and no 32-bit CPU has it for 64 bits.
#pragma once

#include <stdint.h>

namespace wherry::runtime {

template <typename T>
struct Division {
  T quotient, remainder;
};

/// `T` is unsigned, and the divisor is not 0.
template <typename T>
Division<T> divide(T dividend, T divisor) {
#if defined(__arm__) || defined(__hexagon__)
  constexpr bool kInHardware = false;
#else
  constexpr bool kInHardware = sizeof(T) <= sizeof(long);
#endif
  if constexpr (kInHardware) {
    return {dividend / divisor, dividend % divisor};
  } else {
    T quotient = 0, weight = 1;
    for (; divisor <= dividend >> 1; weight <<= 1)
      divisor <<= 1;
    for (; weight; weight >>= 1, divisor >>= 1)
      if (dividend >= divisor) {
        dividend -= divisor;
        quotient |= weight;
      }
    return {quotient, dividend};
  }
}

} // namespace wherry::runtime
