// Work for a WideUnit. Kernel::lanes() is that of floats, so each schedule asks whether its own
// integers can go there instead.
#pragma once

#include "compiler/kernels/epilogue.h"

namespace wherry {

/// Whether there is a wide unit that computes each of the layer's maps.
bool mapsSuitWideUnit(const Kernel& k, graph::LayerOp layer);
/// Whether `view` has integers worth loading along `axis`, of which there are `length`.
bool suitsWideUnit(const View& view, int64_t axis, const Size& length);
/// The same for the maps and all the views of `out`, given the axes that vectors run along.
bool suitsWideUnit(const Kernel& k, const Epilogue& out, const Axes& columns);

/// Emits a layer of maps that reads bytes in one order and writes in another, if this is one.
bool transposeWide(Kernel& k, const Epilogue& out);

} // namespace wherry
