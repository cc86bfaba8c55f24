// What divides an address. A processor that traps a misaligned access, or takes longer over one,
// gets a wide access only where the arithmetic of the address proves it aligned. The proof starts
// from the arena and the weights: a caller's tensor is aligned only to its elements.
#pragma once

#include "compiler/emit/emitter.h"

namespace wherry {

/// The most alignment that is worth proving for this processor, or 1 if none is.
int64_t usefulAlignment(const Processor& processor);

/// `address`, with the promise that it is a multiple of `bytes`.
Value aligned(Emitter& k, Value address, int64_t bytes);
/// A power of two up to 128 that divides `address`, by such promises and the arithmetic since.
int64_t alignmentOf(Value address);

} // namespace wherry
