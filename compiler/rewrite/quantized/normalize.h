// Normalisation in integers. With n elements v, whose sum is s, each result is
//
//   (n v - s) / sqrt(n Σv² - s² + n² epsilon)
//
// Both differences are exact. Nothing divides, and nothing needs 64 bits, which GPUs may lack.
#pragma once

#include "compiler/rewrite/quantized/fixed_point.h"

namespace wherry::graph {

/// Gives nothing unless it reads narrow integers with one scale, in rows of a known length.
std::optional<WeightedSum> integerNormalize(NormalizeOp op);

} // namespace wherry::graph
