// How much of a layer one invocation and one group take on. Each kind of kernel has one function
// here, and its schedule is right for whatever that returns.
#pragma once

#include "compiler/gpu/contraction.h"
#include "compiler/graph/window.h"

namespace wherry::gpu {

/// For a pool or a depthwise convolution: how many of a row's `pixels` one invocation makes, if it
/// unrolls so many taps.
int64_t chooseRun(const Kernel& k, const graph::Window& window, int64_t unrolled,
                  const Size& pixels);

/// For attention: how many of the queries one invocation answers.
int64_t chooseQueries(const Kernel& k, const Size& queries);

struct TeamSize {
  /// The invocations that share a row, and those in a group. Both are powers of two.
  int64_t members, group;
};

/// For a reduction, a softmax or a normalisation, whose row takes so many loads.
TeamSize chooseTeam(const Kernel& k, const Size& loads);

} // namespace wherry::gpu
