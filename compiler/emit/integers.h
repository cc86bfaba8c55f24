// The arithmetic of quantised models, in the best instructions that the processor has.
#pragma once

#include "compiler/emit/emitter.h"

namespace wherry {

/// MulHigh, Rescale or RescaleTwice.
Vector rescale(graph::Fn fn, Vector x, Vector multiplier, Vector shift);

/// The bytes of `table` that the bytes of `x` number.
Vector lookup(Vector x, ArrayRef<int8_t> table);

} // namespace wherry
