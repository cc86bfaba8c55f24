// The arena holds every intermediate tensor. Buffers that are never alive together share bytes.
//
// A buffer whose size depends on data and has no modest bound cannot be planned. It takes turns
// with others in a pocket: a piece from beyond the planned bytes, which is replaced by a larger one
// when a layer is about to outgrow it.
#pragma once

#include "compiler/graph/ops.h"

namespace wherry {

/// A buffer's size, and the first and last step at which it is alive.
struct Lifetime {
  Size bytes;
  int64_t first = INT64_MAX, last = -1;
  bool inBranch = false; ///< A run may never need it.
};

struct ArenaPlan {
  struct Slot {
    Size bytes; ///< A multiple of the alignment.
    int64_t offset = 0;
    /// The twins of the buffers that are alive with this one and lie below it.
    std::vector<int64_t> below;
    /// The first buffer that has this size and offset whatever the symbols' values.
    int64_t twin = 0;
    std::optional<int64_t> pocket; ///< If it is in one, `bytes` is 0.
  };
  std::vector<Slot> slots;
  /// The buffers that are their own twins, from the lowest up.
  std::vector<int64_t> order;
  /// The total, if every size has a bound. If not, `offset` is only what typical sizes would give,
  /// and at run time each buffer starts where the highest of those below it ends.
  std::optional<int64_t> bytes;
  int64_t pockets = 0;
};

/// The most that `size` can be, unless it depends on a dimension that has no bounds.
std::optional<int64_t> upperBound(const Size& size);

/// The bytes to set aside for `size` before a run, unless it needs a pocket.
std::optional<Size> plannedBytes(const Size& size);

ArenaPlan planArena(const std::vector<Lifetime>& buffers, int64_t alignment);

/// The lifetimes of the arena buffers of a graph that has its layouts.
std::vector<Lifetime> lifetimesOf(Graph graph);

} // namespace wherry
