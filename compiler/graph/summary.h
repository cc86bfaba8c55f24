// What tools are told about a graph.
#pragma once

#include "base/module_info.h"
#include "compiler/graph/ops.h"

namespace wherry::graph {

/// The attribute that names an argument or a result of the graph.
constexpr const char* kNameAttribute = "graph.name";

/// The multiply-adds of a convolution or matrix product by the textbook method, or of a layer's.
Size macsOf(Operation* op);

/// The graph's inputs, outputs and multiply-adds.
ModuleInfo summarize(Graph graph);

} // namespace wherry::graph
