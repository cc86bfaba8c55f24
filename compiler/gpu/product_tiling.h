// How much of a product one invocation and one group take on. The schedule is right for whatever
// this chooses.
#pragma once

#include "compiler/emit/sums.h"
#include "compiler/gpu/factors.h"

namespace wherry::gpu {

struct Tiling {
  /// A tile is `rows` by `vectors` of `lanes` columns. `lanes` is 1, or 4 up to the widest vector.
  int64_t rows = 1, vectors = 1;
  int lanes = 1;
  /// A group is so many tiles down and across, and `split` invocations share each tile's depth. All
  /// three are powers of two.
  int64_t down = 1, across = 1, split = 1;
  /// Whether those members share out the taps, and each takes the whole of their short depth.
  bool splitsTaps = false;
  /// The vectors of their tiles that they add up at a time, which divides them all.
  int64_t joined = 1;
  /// The steps of the depth that an invocation takes in a turn of its loop.
  int64_t steps = 1;
  /// Whether a group's factors go through shared memory, a turn at a time. That needs 4 lanes, and
  /// a depth and steps that are multiples of 4.
  bool staged = false;
  /// Whether larger inputs split the depth fewer ways, and have as many more tiles down.
  bool adapts = false;

  int64_t columns() const { return vectors * lanes; }
  int64_t blockRows() const { return down * rows; }
  int64_t blockColumns() const { return across * columns(); }
  int64_t group() const { return down * across * split; }
  int64_t leastSplit() const { return adapts ? 1 : split; }
  /// Staged vectors of the left operand lie [step / 4, row], with this stride, which keeps the
  /// invocations that store them out of each other's banks.
  int64_t stagedRows() const { return blockRows() + std::max<int64_t>(32 / (steps * split), 1); }
};

Tiling chooseTiling(const Kernel& k, const Contraction& c, const Pace& pace);

/// What `down` is multiplied by at run time, and `split` divided by: a power of two.
Size growthOf(const Tiling& t, const Contraction& c, const Gpu& gpu);

/// The most rounds of all its loops that an invocation makes. `Count` is an integer or a Size.
template <typename Count>
Count roundsOf(const Tiling& t, const Count& depth, int64_t taps) {
  int64_t ofDepth = t.splitsTaps ? 1 : t.leastSplit();
  // A turn's worth of single steps may be left over.
  Count turns = ceilDiv(depth, Count(t.steps * ofDepth)) + t.steps + 1;
  return turns * ceilDiv(taps, t.leastSplit() / ofDepth) + t.rows * t.columns() +
         t.rows * t.vectors * (t.split + 2);
}

} // namespace wherry::gpu
