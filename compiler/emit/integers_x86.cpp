// SSE2 to AVX-512. pmaddubsw is never used, since it saturates.
#include "compiler/emit/integer_instructions.h"
#include "compiler/graph/axes.h"

namespace wherry {
namespace {

bool fillsARegister(const Vector& words) {
  return words.lanes() == integerLanes(words.emitter().processor());
}

Vector dot(Vector sums, Vector a, Vector b) {
  const Processor& processor = sums.emitter().processor();
  int lanes = sums.lanes(), group = a.lanes() / lanes;
  std::string bits = std::to_string(32 * lanes);
  if (!fillsARegister(sums) || group == 1)
    return {};
  if (processor.integers == Integers::X86Vnni)
    return intrinsic((group == 4 ? "x86.avx512.vpdpbusd." : "x86.avx512.vpdpwssd.") + bits,
                     DType::I32, lanes, {sums, a, b});
  // Only the 128-bit form is sure to exist. LLVM finds a wider one, if there is, in portable code.
  if (lanes == 4)
    return sums + intrinsic("x86.sse2.pmadd.wd", DType::I32, lanes, {a, b});
  Vector products = a.convert(DType::I32) * b.convert(DType::I32);
  Dims even, odd;
  for (int at = 0; at < lanes; ++at) {
    even.push_back(2 * at);
    odd.push_back(2 * at + 1);
  }
  return sums + (pickLanes(products, products, even) + pickLanes(products, products, odd));
}

/// pmuldq multiplies the even lanes, so it is used twice, and the high halves are merged.
Vector mulHigh(Vector x, Vector multiplier, int shift) {
  int lanes = x.lanes();
  if (shift != 32 || lanes % 4 != 0)
    return {};
  Dims odd, high;
  for (int at = 0; at < lanes; ++at) {
    odd.push_back(at | 1);
    high.push_back(at % 2 ? lanes + at : at + 1);
  }
  auto multiplyEven = [](Vector a, Vector b) {
    auto even = [](Vector words) { return (reinterpret(words, DType::I64) << 32) >> 32; };
    return reinterpret(even(a) * even(b), DType::I32);
  };
  Vector ofEven = multiplyEven(x, multiplier);
  return pickLanes(
      ofEven, multiplyEven(pickLanes(x, x, odd), pickLanes(multiplier, multiplier, odd)), high);
}

Vector interleave(ArrayRef<Vector> rows) {
  int lanes = rows[0].lanes();
  if (!rows[0].emitter().processor().permutesBytes || lanes != 16 || rows.size() == 1)
    return {};
  Dims picks;
  for (int at = 0; at < 4 * lanes; ++at)
    picks.push_back(at % 4 < rows.size() ? at % 4 * lanes + at / 4 : -1);
  Vector all = concatenate(rows);
  return pickLanes(all, all, picks);
}

Vector lookup(Vector x, const Pointer& table) {
  int lanes = x.lanes();
  if (!x.emitter().processor().permutesBytes || lanes > 64)
    return {};
  Dims picks = axesBetween(0, lanes);
  picks.resize(64, -1);
  Vector numbers = pickLanes(x, x, picks);
  auto inHalf = [&](int first) {
    return intrinsic("x86.avx512.vpermi2var.qi.512", DType::U8, 64,
                     {(table + first).load(64), numbers, (table + first + 64).load(64)});
  };
  Vector low = inHalf(0), high = inHalf(128);
  return someLanes(select(numbers < numbers.like(128), low, high), 0, lanes);
}

} // namespace

const IntegerInstructions kX86Integers = {dot, mulHigh, interleave, lookup};

} // namespace wherry
