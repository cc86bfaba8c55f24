// What a CPU has instructions for, and a GPU must make from 32-bit integers to get the same bits.
#pragma once

#include "compiler/gpu/kernel.h"

namespace wherry::gpu {

/// Both round a float32 as IEEE 754 does, so that a whole result stays whole. Zeros, subnormals,
/// infinities and NaN are left to the device.
Vector exactQuotient(Vector a, Vector b);
Vector exactRoot(Vector x);

/// MulHigh, Rescale or RescaleTwice, with the product in two words: a GPU need have no int64.
Vector rescaleInWords(Kernel& k, graph::MapOp map, Vector x, Vector multiplier, Vector shift);

} // namespace wherry::gpu
