// 64-bit numbers on a GPU that has none. Schedules and element-wise functions are written with the
// graph's types, and these passes then rewrite the kernel's operations, exactly: float64 becomes
// arithmetic on its bits, and int64 arithmetic on two words. Both take scalars only.
#pragma once

#include "compiler/gpu/kernel.h"

namespace wherry::gpu {

constexpr const char* kNeedsFloat64 = "needs float64";

/// Leaves no float64 and, unless the device has int64, no conversion between that and float32.
void emulateFloat64(Kernel& k);
/// Follows that, and leaves a vector of two words for each int64.
void emulateInt64(Kernel& k);

/// The kernel's operations that take or give `scalar`. Throws if any has a vector of them.
std::vector<Operation*> operationsOn(Kernel& k, mlir::Type scalar);
void changeType(Kernel& k, mlir::Type from, mlir::Type to);
/// Puts what `rewrite` makes, if it makes anything, in the place of each operation.
void rewriteEach(Kernel& k, ArrayRef<Operation*> operations,
                 function_ref<Vector(Operation*)> rewrite);
/// An integer of the kernel, with the sign that its operation reads it with.
Vector integerOf(Kernel& k, Value value, bool isSigned);

} // namespace wherry::gpu
