#pragma once

#include "compiler/graph/ops.h"
#include "compiler/target/target.h"

namespace wherry::graph {

/// Gives every value of a fused graph a place, and adds a layer that copies wherever none will do.
void chooseLayouts(Graph graph, const Target& target);

} // namespace wherry::graph
