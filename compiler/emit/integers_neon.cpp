// NEON, on 32- and 64-bit Arm.
#include "compiler/emit/integer_instructions.h"
#include "compiler/emit/integers.h"

namespace wherry {
namespace {

bool isAArch64(const Vector& x) { return x.emitter().processor().pointerBits == 64; }

Vector neonDot(Vector sums, Vector a, Vector b) {
  if (sums.lanes() != 4)
    return {};
  // The form that takes a lane takes it from the last operand.
  if (a.lanes() == 16)
    return intrinsic("aarch64.neon.sdot", DType::I32, 4, {sums, b, a});
  return sums + intrinsic(isAArch64(a) ? "aarch64.neon.smull" : "arm.neon.vmulls", DType::I32, 4,
                          {b.convert(DType::I16), a.convert(DType::I16)});
}

Vector mulHigh(Vector x, Vector multiplier, int shift) {
  if (x.lanes() != 4 || shift != 31)
    return {};
  return intrinsic(isAArch64(x) ? "aarch64.neon.sqdmulh" : "arm.neon.vqdmulh", DType::I32, 4,
                   {x, multiplier});
}

Vector zip(Vector a, Vector b, int half) {
  Dims picks;
  for (int at = 0; at < a.lanes(); ++at)
    picks.push_back(at % 2 * a.lanes() + half * a.lanes() / 2 + at / 2);
  return pickLanes(a, b, picks);
}

Vector neonInterleave(ArrayRef<Vector> rows) {
  if (rows[0].lanes() != 16)
    return {};
  auto row = [&](size_t at) { return rows[std::min(at, rows.size() - 1)]; };
  Vectors parts;
  for (int half : {0, 1}) {
    Vector low = reinterpret(zip(row(0), row(1), half), DType::U16),
           high = reinterpret(zip(row(2), row(3), half), DType::U16);
    for (int quarter : {0, 1})
      parts.push_back(reinterpret(zip(low, high, quarter), rows[0].type()));
  }
  return concatenate(parts);
}

/// An instruction reaches 64 bytes of the table, and leaves the lanes that number others alone.
Vector neonLookup(Vector x, const Pointer& table) {
  if (!isAArch64(x) || (x.lanes() != 4 && x.lanes() != 8 && x.lanes() != 16))
    return {};
  Vector numbers = x.lanes() == 4 ? concatenate({x, x}) : x, found = numbers;
  for (int first = 0; first < 256; first += 64) {
    Vectors operands{found};
    for (int at = first; at < first + 64; at += 16)
      operands.push_back((table + at).load(16));
    operands.push_back(numbers - first);
    found = intrinsic("aarch64.neon.tbx4", DType::U8, numbers.lanes(), operands);
  }
  return someLanes(found, 0, x.lanes());
}

} // namespace

Vector dotSquare(Vector sums, Vector a, Vector b) {
  return intrinsic("aarch64.neon.smmla", DType::I32, 4, {sums, a, b});
}

const IntegerInstructions kNeonIntegers = {neonDot, mulHigh, neonInterleave, neonLookup};

} // namespace wherry
