// How much of a layer one invocation and one group take on. Each kind of kernel has one function
// here, and its schedule is right for whatever that returns.
#pragma once

#include "compiler/gpu/contraction.h"
#include "compiler/graph/window.h"

namespace wherry::gpu {

struct Tiling {
  /// A tile is `rows` by `vectors` of `lanes` columns.
  int64_t rows, vectors;
  int lanes;
  /// A group is so many tiles down and across.
  int64_t down, across;
  /// How much of the depth is staged at a time, or 0.
  int64_t staged = 0;

  int64_t columns() const { return vectors * lanes; }
  int64_t blockRows() const { return down * rows; }
  int64_t blockColumns() const { return across * columns(); }
};

/// For a product or a convolution. `lanes` is 1, or 4 up to the widest vector. Staging needs 4
/// lanes, and a multiple of 4 that divides the depth.
Tiling chooseTiling(const Kernel& k, const Contraction& c);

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
