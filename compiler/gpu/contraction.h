// What matrix products and convolutions have in common:
//
//   result[batch, row, column] = the sum over taps and depth of
//                                left[batch, row, tap, depth] * right[batch, tap, depth, column]
#pragma once

#include "compiler/gpu/kernel.h"
#include "compiler/kernels/products/packed_blocks.h"

namespace wherry::gpu {

/// Where a run of elements starts in an operand, and whether it is there at all.
struct Run {
  Index offset;
  Condition present = true;
};

struct Contraction {
  Size batches = 1, rows, columns, depth;
  int64_t taps = 1;
  /// Of the sum.
  DType type = DType::F32;

  Operand left;
  int64_t leftDepthAxis = 0;
  /// (batch, row) -> tap -> the run along the depth. One that is absent reads as `fill`.
  std::function<std::function<Run(Index)>(Index, Index)> row;
  int64_t fill = 0;

  /// The right operand is the first of these that there is.
  const PackedBlocks* blocks = nullptr;
  const Tensor* weights = nullptr;
  Value right;
  int64_t rightDepthAxis = 0, rightColumnAxis = 0;
  /// (batch, tap) -> indices into the right operand at depth 0 and column 0. They must be in range.
  std::function<Indices(Index, Index)> panel;

  /// (batch, row) -> indices into the result at column 0, and whether there is such a row.
  std::function<std::pair<Indices, Condition>(Index, Index)> place;
  int64_t columnAxis = 0;
  /// If there is one, it takes the sums in place of the layer's maps and result.
  std::function<void(const Point&, Vector)> store;
};

std::string scheduleContraction(Kernel& k, const Contraction& contraction);

/// Hands `body` each `width` values of a tile in turn. It is one loop, whose values move up a row
/// each round: `body` is emitted once, and no register is indexed.
void forEachRow(Kernel& k, const Vectors& tile, int64_t width,
                function_ref<void(Index, ArrayRef<Vector>)> body);

} // namespace wherry::gpu
