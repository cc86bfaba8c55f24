#pragma once

#include "compiler/memory/place.h"
#include "compiler/target/target.h"

namespace wherry::graph {

/// Gives every value of a fused graph a place, and adds a layer that copies wherever none will do.
void chooseLayouts(Graph graph, const Processor& processor);

/// A place for `value` in a new buffer of the arena, whose bytes are added to `buffers`.
Place allocate(Shape& buffers, Value value, const Axes& order);
/// A layer just before `user` that copies `x`.
LayerOp copyTo(const Place& place, Value x, Operation* user);

/// Whether this is a window whose input has its place, with neighbouring pixels side by side, and
/// whose vectors should be of those and not of channels.
bool slidesOverPlanes(Operation* anchor, const Processor& processor);

} // namespace wherry::graph
