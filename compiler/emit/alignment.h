// What divides an address. A processor that traps a misaligned access, or takes longer over one,
// gets a wide access only where the arithmetic of the address proves it aligned. The proof starts
// from the arena and the weights: a caller's tensor is aligned only to its elements.
#pragma once

#include "compiler/emit/emitter.h"

namespace wherry {

/// `address`, with the promise that it is a multiple of `bytes`.
Value aligned(Emitter& k, Value address, int64_t bytes);
/// A power of two up to 128 that divides `address`, by such promises and the arithmetic since.
int64_t alignmentOf(Value address);

/// Lends `use` aligned room on the stack for `lanes` elements.
void withStack(Emitter& k, DType type, int lanes, function_ref<void(const Pointer&)> use);

} // namespace wherry
