// What the shared schedules leave to HVX alone. Floats there are scalar, so Kernel::lanes() is 1,
// and each schedule asks whether its own integers can go in vectors of 128 lanes.
#pragma once

#include "compiler/emit/hvx.h"
#include "compiler/kernels/epilogue.h"
#include "compiler/kernels/products/micro_kernel.h"

namespace wherry {

/// Whether HVX has an instruction or a few for each of the layer's maps.
bool mapsSuitHvx(graph::LayerOp layer);
/// Whether `view` has integers worth loading along `axis`, of which there are `length`.
bool suitsHvx(const View& view, int64_t axis, const Size& length);
/// The same for the maps and all the views of `out`, given the axes that vectors run along.
bool suitsHvx(const Epilogue& out, const Axes& columns);

/// Epilogue::store for sums in HVX registers whose maps need narrower code.
void storeInPieces(Kernel& k, const Epilogue& out, int64_t axis, Lanes lanes, Vector anchor);
/// Emits a layer of maps that reads bytes in one order and writes in another, if this is one.
bool transposeInHvx(Kernel& k, const Epilogue& out);

/// Chooses how a contraction's weights are stored. `weights` is null if they come at run time.
Dot withHvxWeights(Dot dot, const Tensor* weights);
/// Packed weights as `dot` wants them.
Tensor asHvxWeights(const Dot& dot, const Tensor& packed);
/// The same for a group of rows of 128 weights.
Vector asHvxWeights(const Dot& dot, Vectors rows);
/// As multiplyIntegersInto.
Tile multiplyInHvx(Kernel& k, const Dot& dot, Tile tile, ArrayRef<Pointer> rows,
                   const Groups& groups, const Panel& right);

} // namespace wherry
