// Importers say what a quantised operator means: dequantize, float operations, quantize. This turns
// that into integer arithmetic wherever it can stay within one step of it.
#pragma once

#include "compiler/graph/ops.h"

namespace wherry::graph {

/// Afterwards the graph has no quantize or dequantize: those that are left become float maps.
void lowerQuantization(Graph graph);

} // namespace wherry::graph
