#pragma once

#include "base/module/choice.h"
#include "compiler/isa/isa.h"
#include "compiler/memory/arena.h"
#include "compiler/program.h"
#include "compiler/target/target.h"

#include <wherry/abi.h>

namespace wherry {

/// What the arena, scratch memory and pockets are aligned to.
inline int64_t arenaAlignmentFor(const Processor& processor) {
  const WideUnit* wide = instructionSetOf(processor).wide;
  return wide ? wide->lanes : WHERRY_ARENA_ALIGN;
}

/// What buffers and weights are aligned to: a cache line, unless bytes are scarcer than cycles.
inline int64_t alignmentFor(const Processor& processor) {
  return processor.small ? 16 : arenaAlignmentFor(processor);
}

/// Merges layers, of a graph that has its layouts, whose kernel keeps in cache what would pass
/// between them through memory.
void keepInCache(Graph graph, const Processor& processor);

class Offload;

/// Writes a kernel for each layer of a graph that has its layouts, and the entry points that call
/// them. `offload` takes the layers that it can. The weights start with `earlierWeights`.
Program generateKernels(Graph graph, const ArenaPlan& arena, const Target& target,
                        Offload* offload = nullptr, const std::optional<Tuning>& tuning = {},
                        std::vector<WeightBlock> earlierWeights = {});

} // namespace wherry
