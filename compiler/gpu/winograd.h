#pragma once

#include "compiler/gpu/contraction.h"

namespace wherry::gpu {

/// The side of the tile of outputs with which Winograd's method makes a convolution, or 0 for the
/// direct method.
int chooseWinograd(const Kernel& k, graph::ConvOp op);

/// `direct` is the same convolution, for the tiles that are not safe.
std::string scheduleWinograd(Kernel& k, graph::ConvOp op, const Contraction& direct, int m);

} // namespace wherry::gpu
