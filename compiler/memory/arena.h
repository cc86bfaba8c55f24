// The arena holds every intermediate tensor. Buffers that are never alive together share bytes.
#pragma once

#include "compiler/graph/ops.h"

namespace wherry {

/// A buffer's size, and the first and last step at which it is alive.
struct Lifetime {
  Size bytes;
  int64_t first = INT64_MAX, last = -1;
};

struct ArenaPlan {
  struct Slot {
    Size bytes; ///< A multiple of the alignment.
    int64_t offset = 0;
    /// The buffers that are alive with this one and lie below it.
    std::vector<int64_t> below;
  };
  std::vector<Slot> slots;
  /// The buffers from the lowest up.
  std::vector<int64_t> order;
  /// The total, if every size has a bound. If not, `offset` is only what typical sizes would give,
  /// and at run time each buffer starts where the highest of those below it ends.
  std::optional<int64_t> bytes;
};

/// The most that `size` can be, unless it depends on a dimension that has no bounds.
std::optional<int64_t> upperBound(const Size& size);

ArenaPlan planArena(const std::vector<Lifetime>& buffers, int64_t alignment);

/// The lifetimes of the arena buffers of a graph that has its layouts.
std::vector<Lifetime> lifetimesOf(Graph graph);

} // namespace wherry
