// The GPU schedules, which serve both APIs. Each writes what one invocation does, and returns a few
// words on what it chose, for profiles. One that cannot serve a layer throws Unsupported.
#pragma once

#include "compiler/gpu/kernel.h"
#include "compiler/graph/window.h"
#include "compiler/memory/attention.h"
#include "compiler/target/gpu_family.h"

namespace wherry::gpu {

/// A launch of fewer invocations leaves some of the device idle. A CPU's cores need few.
inline int64_t fullLaunchOf(const Gpu& gpu) { return gpu.software ? 1 : traitsOf(gpu).fullLaunch; }

/// The least share, of `most` or fewer, that covers `count` in as few shares as `most` does.
inline int64_t evenShare(const Size& count, int64_t most) {
  int64_t known = std::max<int64_t>(count.constant(), 1);
  return count.isConstant() ? ceilDiv(known, ceilDiv(known, most)) : most;
}

inline Indices with(Indices at, int64_t axis, Index position) {
  at[axis] = position;
  return at;
}

// general.cpp
/// Gives an invocation to each of the first `count` places along `axis` of each line of `x`.
void forEachOfLines(Kernel& k, Value x, int64_t axis, const Size& count,
                    function_ref<void(const Point&)> body);
/// Whether `lanes` along an axis of the result are parts of words, which take atomic operations to
/// store, and storeWholeWords() is the better way.
bool prefersWholeWords(Kernel& k, int64_t axis, int lanes);
/// Gives an invocation to each four aligned places among the result's, whichever elements lie
/// there. It puts back what it finds in those that are not the result's.
void storeWholeWords(Kernel& k, function_ref<Vector(const Point&)> anchorAt);
std::string scheduleMaps(Kernel& k);
std::string schedule(Kernel& k, graph::IotaOp op);
std::string schedule(Kernel& k, graph::SizesOp op);
std::string schedule(Kernel& k, graph::PadOp op);
std::string schedule(Kernel& k, graph::GatherOp op);
std::string schedule(Kernel& k, graph::AccumulateOp op);

// top.cpp
std::string schedule(Kernel& k, graph::TopOp op);
/// Of two elements, each a value and its position, the one that `op` puts first.
Vectors betterOf(graph::TopOp op, const Vectors& a, const Vectors& b);

// scatter.cpp
std::string schedule(Kernel& k, graph::ScatterOp op);

// rows.cpp
std::string schedule(Kernel& k, graph::ReduceOp op);
std::string schedule(Kernel& k, graph::SoftmaxOp op);
std::string schedule(Kernel& k, graph::NormalizeOp op);
/// Folds `axes` of the anchor's operand.
std::string scheduleFold(Kernel& k, graph::Fn fn, const Axes& axes);
/// For a top of one element.
std::string scheduleBest(Kernel& k, graph::TopOp op);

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
bool suitsAttention(graph::Attention attention, const Gpu& gpu);
std::string scheduleAttention(Kernel& k);

} // namespace wherry::gpu
