// Importers say what a quantised operator means: dequantize, float operations, quantize. These
// stages turn that into integer arithmetic wherever it can stay within one step of it.
#pragma once

#include "compiler/rewrite/quantized/affine.h"

namespace wherry::graph {

/// Whether the graph has a quantize or a dequantize.
bool isQuantized(Graph graph);

/// Moves each dequantize past whatever can work on the integers themselves with no rounding:
/// views, comparisons, sums and products.
void postponeDequantize(Graph graph);

/// Keeps constant integer weights narrow where floats are multiplied by them, or rows are taken.
void keepWeightsPacked(Graph graph);

/// Turns the constants that are still dequantised into floats.
void dequantizeConstants(Graph graph);

/// Works out each quantize from the integers that its operand comes from.
void requantize(Graph graph);

/// Turns each quantize and dequantize that is left into float maps.
void expandConversions(Graph graph);

/// Takes a zero point that is known only at run time out of a product with constant weights.
void hoistZeroPoints(Graph graph);

} // namespace wherry::graph
