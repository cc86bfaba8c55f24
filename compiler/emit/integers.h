// The arithmetic of quantised models, in the best instructions that the processor has. Vectors may
// be wider than a register.
#pragma once

#include "compiler/emit/emitter.h"

namespace wherry {

/// sums + a × b, whose factors may be narrower.
Vector multiplyAdd(Vector sums, Vector a, Vector b);
/// Lane 4i + j is lane i of `rows[j]`, which are up to four vectors of bytes. The rest is anything.
Vector interleave(ArrayRef<Vector> rows);

/// Bytes plus `added`, as int32 factors for multiplyAdd; or nothing, if converting them is as good.
Vector widenBytes(Vector bytes, int64_t added = 0);

/// MulHigh, Rescale or RescaleTwice.
Vector rescale(graph::Fn fn, Vector x, Vector multiplier, Vector shift);

/// The bytes of `table` that the bytes of `x` number.
Vector lookup(Vector x, ArrayRef<int8_t> table);

} // namespace wherry
