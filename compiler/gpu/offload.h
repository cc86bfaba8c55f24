// Which layers run on the GPU: each for which a kernel can be written that computes just what the
// graph says, within the device's limits. The others stay on the CPU, in the same module.
#pragma once

#include "compiler/backend/gpu/package.h"
#include "compiler/kernels/entry/offload.h"
#include "compiler/memory/arena.h"
#include "compiler/memory/place.h"

namespace wherry::gpu {

/// The most bytes that a binding's operands may span. It may have to start 255 before them, and end
/// 15 after.
int64_t reachOf(const Gpu& gpu);

bool isCallers(const graph::Place& place);

/// Why a layer has to stay on the CPU, or nothing. Its graph has its layouts.
std::string obstacleTo(graph::LayerOp layer, const Gpu& gpu);
constexpr const char *kTooManyBuffers = "needs too many buffers",
                     *kTooManyParameters = "needs too many parameters",
                     *kFarApart = "its tensors are further apart than a binding reaches";

class GpuOffload final : public Offload {
public:
  /// With `frugal`, a layer takes only the scratch memory that it cannot do without.
  GpuOffload(const Gpu& gpu, const ArenaPlan& arena, bool frugal)
      : gpu_(gpu), arena_(arena), frugal_(frugal), package_(gpu.api) {}

  const char* device() const override { return gpu_.apiName(); }
  std::variant<Launch, std::string> launch(graph::LayerOp layer, int64_t number,
                                           WeightPool& weights, const Choices& choices) override;
  std::string program(const ModuleInfo& info) const override;

  void dump(const Path& folder) const { package_.dump(folder); }

private:
  std::variant<Launch, std::string> launch(graph::LayerOp layer, int64_t number,
                                           WeightPool& weights, const Choices& choices,
                                           bool frugal);

  Gpu gpu_;
  const ArenaPlan& arena_;
  bool frugal_;
  Package package_;
  /// The end of the last weights that a kernel reads.
  int64_t weightBytes_ = 0;
};

} // namespace wherry::gpu
