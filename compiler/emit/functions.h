// The graph's element-wise functions as inline vector code. Nothing here calls a library.
#pragma once

#include "compiler/emit/vector.h"
#include "compiler/graph/ops.h"

namespace wherry {

/// Any function but the casts.
Vector apply(graph::Fn fn, ArrayRef<Vector> operands);
Vector apply(graph::MapOp map, ArrayRef<Vector> operands);

/// Whether `map` shifts by constants that are all below its type's width.
bool shiftsWithinWidth(graph::MapOp map);

/// The scalar that folding all lanes with `fn` gives.
Vector foldLanes(graph::Fn fn, Vector x);

/// What folding nothing with `fn` gives.
Vector identity(Emitter& emitter, graph::Fn fn, DType type, int lanes);

/// The one element of `tensor` in every lane.
Vector constantVector(Emitter& emitter, const Tensor& tensor, int lanes);

/// Roughly how many instructions `fn` takes.
int costOf(graph::Fn fn);

} // namespace wherry
