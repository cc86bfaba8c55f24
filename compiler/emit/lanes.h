// Vectors whose numbers of lanes differ.
#pragma once

#include "compiler/emit/emitter.h"

namespace wherry {

/// The same bits as lanes of another width.
Vector reinterpret(Vector x, DType type);
Vector someLanes(Vector x, int first, int count);
/// The lanes of `parts` in order.
Vector concatenate(ArrayRef<Vector> parts);
/// `x`, `times` over.
Vector repeated(Vector x, int times);
/// Applies `each` to `lanes` lanes of the first operand at a time, and as much of the others. It
/// gives no vector if `each` gives none.
Vector byRegister(int lanes, ArrayRef<Vector> operands, function_ref<Vector(const Vectors&)> each);

/// Calls one of LLVM's intrinsics, whose result has `lanes` lanes of `type`.
Vector intrinsic(llvm::StringRef name, DType type, int lanes, ArrayRef<Vector> operands);

} // namespace wherry
