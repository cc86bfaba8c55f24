// The routines that generated code may call, as plain functions of integers. This file is compiled
// to bitcode that suits any CPU of a given pointer width; routine_table.cpp gives each function the
// names and the calling conventions under which LLVM asks for it.
#include "compiler/link/routines/soft_float.h"

#include <stddef.h>

namespace wherry::routines {
namespace {

using Chunk [[gnu::may_alias]] = uintptr_t;

bool areAligned(const void* a, const void* b) {
  return (reinterpret_cast<uintptr_t>(a) | reinterpret_cast<uintptr_t>(b)) % sizeof(Chunk) == 0;
}

} // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define WHERRY_FLOAT_ROUTINES(f, F, W)                                                             \
  W f##_add(W a, W b) { return F::add(a, b); }                                                     \
  W f##_subtract(W a, W b) { return f##_add(a, b ^ F::kSign); }                                    \
  W f##_multiply(W a, W b) { return F::multiply(a, b); }                                           \
  W f##_divide(W a, W b) { return F::divide(a, b); }                                               \
  W f##_remainder(W a, W b) { return F::remainder(a, b); }                                         \
  W f##_root(W a) { return F::squareRoot(a); }                                                     \
  W f##_multiply_add(W a, W b, W c) { return F::multiplyAdd(a, b, c); }                            \
  int f##_compare_nan_high(W a, W b) { return F::compare(a, b, 1); }                               \
  int f##_compare_nan_low(W a, W b) { return F::compare(a, b, -1); }                               \
  int f##_unordered(W a, W b) { return F::isNan(a) || F::isNan(b); }                               \
  int f##_equal(W a, W b) { return f##_compare_nan_high(a, b) == 0; }                              \
  int f##_less(W a, W b) { return f##_compare_nan_high(a, b) < 0; }                                \
  int f##_at_most(W a, W b) { return f##_compare_nan_high(a, b) <= 0; }                            \
  int f##_greater(W a, W b) { return f##_less(b, a); }                                             \
  int f##_at_least(W a, W b) { return f##_at_most(b, a); }                                         \
  uint32_t f##_to_i32(W a) { return F::toInteger<uint32_t>(a, true); }                             \
  uint32_t f##_to_u32(W a) { return F::toInteger<uint32_t>(a, false); }                            \
  uint64_t f##_to_i64(W a) { return F::toInteger<uint64_t>(a, true); }                             \
  uint64_t f##_to_u64(W a) { return F::toInteger<uint64_t>(a, false); }                            \
  W f##_from_i32(uint32_t a) { return F::fromInteger(a, true); }                                   \
  W f##_from_u32(uint32_t a) { return F::fromInteger(a, false); }                                  \
  W f##_from_i64(uint64_t a) { return F::fromInteger(a, true); }                                   \
  W f##_from_u64(uint64_t a) { return F::fromInteger(a, false); }                                  \
  W f##_from_f16(uint32_t a) { return F::from<F16>(a); }                                           \
  W f##_from_bf16(uint32_t a) { return F::from<BF16>(a); }                                         \
  uint32_t f##_to_f16(W a) { return F16::from<F>(a); }                                             \
  uint32_t f##_to_bf16(W a) { return BF16::from<F>(a); }

#define WHERRY_INTEGER_ROUTINES(bits, W)                                                           \
  W u##bits##_divide(W a, W b) { return divideUnsigned(a, b).quotient; }                           \
  W u##bits##_remainder(W a, W b) { return divideUnsigned(a, b).remainder; }                       \
  W i##bits##_divide(W a, W b) { return divideSigned(a, b).quotient; }                             \
  W i##bits##_remainder(W a, W b) { return divideSigned(a, b).remainder; }                         \
  W u##bits##_multiply(W a, W b) { return multiplyByShifting(a, b); }
// NOLINTEND(bugprone-macro-parentheses)

extern "C" {

WHERRY_FLOAT_ROUTINES(f32, F32, uint32_t)
WHERRY_FLOAT_ROUTINES(f64, F64, uint64_t)
uint64_t f32_to_f64(uint32_t a) { return F64::from<F32>(a); }
uint32_t f64_to_f32(uint64_t a) { return F32::from<F64>(a); }

WHERRY_INTEGER_ROUTINES(32, uint32_t)
WHERRY_INTEGER_ROUTINES(64, uint64_t)
uint64_t u64_multiply_by_halves(uint64_t a, uint64_t b) { return multiplyByHalves(a, b); }
#ifdef __SIZEOF_INT128__
__uint128_t u128_multiply(__uint128_t a, __uint128_t b) { return multiplyByShifting(a, b); }
#endif
uint64_t u64_shift_left(uint64_t a, uint32_t count) { return shiftLeft(a, count); }
uint64_t u64_shift_right(uint64_t a, uint32_t count) { return shiftRight(a, count); }
uint64_t i64_shift_right(uint64_t a, uint32_t count) { return shiftRightSigned(a, count); }
int u32_leading_zeros(uint32_t a) { return countLeadingZeros(a); }

char* memory_copy(char* to, const char* from, size_t bytes) {
  size_t at = 0;
  if (areAligned(to, from))
    for (; bytes - at >= sizeof(Chunk); at += sizeof(Chunk))
      *reinterpret_cast<Chunk*>(to + at) = *reinterpret_cast<const Chunk*>(from + at);
  for (; at < bytes; ++at)
    to[at] = from[at];
  return to;
}

char* memory_move(char* to, const char* from, size_t bytes) {
  if (reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from) >= bytes)
    return memory_copy(to, from, bytes);
  while (bytes--)
    to[bytes] = from[bytes];
  return to;
}

char* memory_set(char* to, int value, size_t bytes) {
  size_t at = 0;
  if (areAligned(to, to))
    for (; bytes - at >= sizeof(Chunk); at += sizeof(Chunk))
      *reinterpret_cast<Chunk*>(to + at) = UINTPTR_MAX / 0xFF * static_cast<uint8_t>(value);
  for (; at < bytes; ++at)
    to[at] = static_cast<char>(value);
  return to;
}

char* memory_fill(char* to, size_t bytes, int value) { return memory_set(to, value, bytes); }
char* memory_clear(char* to, size_t bytes) { return memory_set(to, 0, bytes); }

} // extern "C"
} // namespace wherry::routines
