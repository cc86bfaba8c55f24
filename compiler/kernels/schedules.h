// The schedules. Each writes the loops that compute a layer's anchor and hand its result to the
// epilogue, and returns a few words on what it chose, for profiles.
#pragma once

#include "compiler/graph/window.h"
#include "compiler/kernels/epilogue.h"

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
std::string schedule(Kernel& k, graph::ConvOp op, const Epilogue& out);
std::string schedule(Kernel& k, graph::ConvTransposeOp op, const Epilogue& out);
std::string schedule(Kernel& k, graph::PoolOp op, const Epilogue& out);
std::string schedule(Kernel& k, graph::CustomOp op, const Epilogue& out);

// The algorithms that a convolution chooses among, beside the direct one.

std::string scheduleDepthwise(Kernel& k, graph::ConvOp op, const Epilogue& out);

/// The side of the output tile with which Winograd's algorithm would be fastest, or 0 if it does
/// not apply or would lose to the direct one.
int winogradTile(const Kernel& k, graph::ConvOp op);
std::string scheduleWinograd(Kernel& k, graph::ConvOp op, const Epilogue& out, int tile);

} // namespace wherry
