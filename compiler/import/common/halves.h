// What a model in float16 or bfloat16 means. As in ONNX Runtime on a CPU, those are the types of
// its inputs, outputs and weights, and what it computes between them is float32. A square or a sum
// of ordinary activations is often past 65,504.
#pragma once

#include "compiler/rewrite/builder/expr.h"

namespace wherry::graph {

/// x.to(type), where the rounding is asked for: a conversion or a comparison will see it.
Expr roundedTo(const Expr& x, DType type);

/// Run once on a finished graph.
void computeInFloat32(Graph graph);

} // namespace wherry::graph
