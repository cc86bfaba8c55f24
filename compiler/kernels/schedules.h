// The schedules. Each writes the loops that compute a layer's anchor and hand its result to the
// epilogue, and returns a few words on what it chose, for profiles.
#pragma once

#include "compiler/graph/window.h"
#include "compiler/kernels/epilogue.h"
#include "compiler/memory/attention.h"

namespace wherry {

std::string scheduleMaps(Kernel& k, const Epilogue& out);
std::string schedule(Kernel& k, graph::IotaOp op, const Epilogue& out);
std::string schedule(Kernel& k, graph::SizesOp op, const Epilogue& out);
std::string schedule(Kernel& k, graph::PadOp op, const Epilogue& out);
std::string schedule(Kernel& k, graph::GatherOp op, const Epilogue& out);
std::string schedule(Kernel& k, graph::ScatterOp op, const Epilogue& out);
std::string schedule(Kernel& k, graph::TopOp op, const Epilogue& out);
std::string schedule(Kernel& k, graph::AccumulateOp op, const Epilogue& out);
std::string schedule(Kernel& k, graph::ReduceOp op, const Epilogue& out);
std::string schedule(Kernel& k, graph::SoftmaxOp op, const Epilogue& out);
std::string schedule(Kernel& k, graph::NormalizeOp op, const Epilogue& out);
std::string schedule(Kernel& k, graph::MatMulOp op, const Epilogue& out);
std::string schedule(Kernel& k, graph::ScaledMatMulOp op, const Epilogue& out);
std::string schedule(Kernel& k, graph::ScaledRowsOp op, const Epilogue& out);
std::string schedule(Kernel& k, graph::QuantizeBlocksOp op, const Epilogue& out);
std::string schedule(Kernel& k, graph::ConvOp op, const Epilogue& out);
std::string schedule(Kernel& k, graph::ConvTransposeOp op, const Epilogue& out);
std::string schedule(Kernel& k, graph::PoolOp op, const Epilogue& out);
std::string schedule(Kernel& k, graph::CustomOp op, const Epilogue& out);

/// For a layer that fuseReductions has made.
std::string scheduleFusedReductions(Kernel& k, graph::LayerOp layer);
/// For a pool or a convolution that slidesOverPlanes().
std::string schedulePlanar(Kernel& k, Operation* op, const Epilogue& out);

/// Whether a layer that fuseAttention proposes is faster than its three parts.
bool suitsAttention(graph::LayerOp layer);
std::string scheduleAttention(Kernel& k, graph::Attention parts, graph::LayerOp layer);

// A window and the convolutions on either side of it can take turns, a line of pixels at a time.

/// The layers that should merge with this one for that, or none.
llvm::SmallVector<graph::LayerOp> matchLines(graph::LayerOp layer, const Processor& processor);
std::string scheduleLines(Kernel& k, graph::LayerOp layer);

/// One line of an image, to be made within a task. The epilogue is already at it.
struct Line {
  Index image, row;
  View input;
  int64_t heldRows =
      0; ///< If not 0, the input has only so many rows, and row r is at r % heldRows.
};
std::string scheduleDenseLine(Kernel& k, graph::ConvOp op, const Line& line, const Epilogue& out);
/// For a depthwise convolution or a pool.
std::string scheduleWindowLine(Kernel& k, Operation* op, const Line& line, const Epilogue& out);

/// Along the last axis, the pixels from the first to before the second have their windows inside.
std::pair<Size, Size> insidePixels(const graph::Window& window, const Size& inputs,
                                   const Size& outputs);

std::string scheduleDepthwise(Kernel& k, graph::ConvOp op, const Epilogue& out);

} // namespace wherry
