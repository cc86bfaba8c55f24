// What one instruction set has for integers.h. A function that is null, or gives no vector, leaves
// the work to portable code.
#pragma once

#include "compiler/emit/lanes.h"

namespace wherry {

struct IntegerInstructions {
  /// These two are given at most `lanes` int32 lanes at a time.
  Vector (*dot)(Vector sums, Vector a, Vector b) = nullptr;
  Vector (*mulHigh)(Vector x, Vector multiplier, int shift) = nullptr;

  Vector (*interleave)(ArrayRef<Vector> rows) = nullptr;
  /// `x` and `table` are of uint8.
  Vector (*lookup)(Vector x, const Pointer& table) = nullptr;
  Vector (*widenBytes)(Vector bytes, int64_t added) = nullptr;
};

extern const IntegerInstructions kX86Integers;
extern const IntegerInstructions kNeonIntegers;
extern const IntegerInstructions kCortexMIntegers;
extern const IntegerInstructions kHvxIntegers;

/// How many int32 lanes a register has.
int integerLanes(const Processor& processor);

/// A lookup by the vector load that takes an address for each lane.
Vector gatherBytes(Vector x, const Pointer& table);

} // namespace wherry
