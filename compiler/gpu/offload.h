// Which layers run on the GPU: each for which a kernel can be written that computes just what the
// graph says, within the device's limits. The others stay on the CPU, in the same module.
#pragma once

#include "compiler/backend/gpu/package.h"
#include "compiler/kernels/entry/offload.h"
#include "compiler/memory/arena.h"

namespace wherry::gpu {

/// Merges the layers of each attention that one kernel can compute. `graph` has its layouts.
void fuseAttention(Graph graph, const Gpu& gpu);

/// Each of the caller's tensors takes one of a GPU's few bindings, and those in the arena can share
/// one. So a layer that needs too many is given copies of its smallest.
void stageOperands(Graph graph, const Gpu& gpu);

class GpuOffload final : public Offload {
public:
  GpuOffload(const Gpu& gpu, const ArenaPlan& arena)
      : gpu_(gpu), arena_(arena), package_(gpu.api) {}

  const char* device() const override { return gpu_.apiName(); }
  std::variant<Launch, std::string> launch(graph::LayerOp layer, int64_t number,
                                           WeightPool& weights, const Choices& choices) override;
  std::string program(const ModuleInfo& info) const override;

  void dump(const Path& folder) const { package_.dump(folder); }

private:
  Gpu gpu_;
  const ArenaPlan& arena_;
  Package package_;
  /// The end of the last weights that a kernel reads.
  int64_t weightBytes_ = 0;
};

} // namespace wherry::gpu
