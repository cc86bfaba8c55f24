// A state that grows, such as a key-value cache, is kept with its growing axis outermost. Its
// strides then depend on neither its length nor its capacity, and new rows follow the old in
// memory. So a method that only adds rows can be given one buffer for both ends, and need not copy
// the old rows.
#pragma once

#include "base/module/module_info.h"
#include "compiler/graph/axes.h"
#include "compiler/graph/ops.h"

namespace wherry::graph {

/// The axis along which a graph adds rows to a state that it both reads and writes, if it does.
std::optional<int64_t> growingAxisOf(Graph graph, const StateInfo& state);

/// Has the graph's ends of `state` laid out by rows, and the output in place if it can be.
void storeByRows(Graph graph, const StateInfo& state);

/// The order of axes in memory.
Axes orderOfInput(Graph graph, unsigned number);
Axes orderOfOutput(Graph graph, unsigned number);

/// The input whose buffer an output shares: it is that input, concatenated with new rows.
std::optional<unsigned> inputExtendedBy(Graph graph, unsigned output);

} // namespace wherry::graph
