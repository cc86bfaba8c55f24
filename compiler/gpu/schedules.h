// The GPU schedules, which serve both APIs. Each writes what one invocation does, and returns a few
// words on what it chose, for profiles. One that cannot serve a layer throws Unsupported.
#pragma once

#include "compiler/gpu/kernel.h"
#include "compiler/graph/window.h"
#include "compiler/memory/attention.h"

namespace wherry::gpu {

// general.cpp
std::string scheduleMaps(Kernel& k);
std::string schedule(Kernel& k, graph::IotaOp op);
std::string schedule(Kernel& k, graph::SizesOp op);
std::string schedule(Kernel& k, graph::PadOp op);
std::string schedule(Kernel& k, graph::GatherOp op);
std::string schedule(Kernel& k, graph::ScatterOp op);
std::string schedule(Kernel& k, graph::TopOp op);
std::string schedule(Kernel& k, graph::AccumulateOp op);

// rows.cpp
std::string schedule(Kernel& k, graph::ReduceOp op);
std::string schedule(Kernel& k, graph::SoftmaxOp op);
std::string schedule(Kernel& k, graph::NormalizeOp op);

// products.cpp
std::string schedule(Kernel& k, graph::MatMulOp op);
std::string schedule(Kernel& k, graph::ScaledMatMulOp op);
std::string schedule(Kernel& k, graph::ScaledRowsOp op);
std::string schedule(Kernel& k, graph::ConvOp op);
std::string schedule(Kernel& k, graph::ConvTransposeOp op);

// window.cpp
std::string schedule(Kernel& k, graph::PoolOp op);
std::string scheduleDepthwise(Kernel& k, graph::ConvOp op);

// attention.cpp
bool suitsAttention(graph::Attention attention);
std::string scheduleAttention(Kernel& k);

} // namespace wherry::gpu
