// Where a tensor's elements are. A view is nothing but another place in the same buffer.
#pragma once

#include "compiler/graph/axes.h"
#include "compiler/graph/ops.h"

namespace wherry::graph {

struct Place {
  Storage storage = Storage::Arena;
  int64_t buffer = 0; ///< The number of the input, output, weight or arena buffer.
  Size offset;        ///< In elements, as are the strides.
  Shape strides;      ///< 0 on every axis of size 1, so that equal places compare equal.

  bool operator==(const Place&) const = default;
};

/// The start of a buffer, with the axes of `shape` laid out in `order`.
Place densePlace(Storage storage, int64_t buffer, const Shape& shape, const Axes& order);

/// Inputs and constants are dense, and chooseLayouts() gives every other value a place.
Place placeOf(Value value);
void setPlace(Operation* op, const Place& place);
/// The results of control flow are row-major, in the arena buffers from `first` on. A loop's
/// carried values stay in those of its results throughout.
void setResultBuffers(Operation* op, int64_t first);

/// The bytes from a value's first element to the end of its last. Its strides must be positive.
Size bytesSpanned(Value value);

/// The same elements under another shape, unless that would need a copy.
std::optional<Place> reshaped(Place place, const Shape& from, const Shape& to);
/// The place of a view's result, given that of its input, unless that would need a copy.
std::optional<Place> viewed(Place place, Operation* view);
/// The part of a concatenation's place that its operand number `operand` fills.
Place partOf(Place place, ConcatOp concat, unsigned operand);

/// The bytes of each arena buffer.
Shape arenaBuffersOf(Graph graph);
void setArenaBuffers(Graph graph, const Shape& bytes);

} // namespace wherry::graph
