// The steps of lowerQuantization, one a file. lower.cpp gives their order.
#pragma once

#include "compiler/rewrite/quantized/affine.h"

namespace wherry::graph {

/// Moves each dequantize past whatever can work on the integers themselves with no rounding:
/// views, comparisons, sums and products.
void postponeDequantize(Graph graph);

/// Keeps constant integer weights narrow where floats are multiplied by them, or rows are taken.
void keepWeightsPacked(Graph graph);

/// Works out each quantize from the integers that its operand comes from.
void requantize(Graph graph);

/// Takes a zero point that is known only at run time out of a product with constant weights.
void hoistZeroPoints(Graph graph);

} // namespace wherry::graph
