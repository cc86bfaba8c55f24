// A graph from outside: its inputs and outputs, and what tools are told about it.
#pragma once

#include "base/module/module_info.h"
#include "compiler/graph/ops.h"

namespace wherry::graph {

/// The attribute that names an argument or a result of the graph.
constexpr const char* kNameAttribute = "graph.name";

/// Adds an empty graph with these inputs to `module`.
Graph startGraph(mlir::ModuleOp module, const std::vector<TensorInfo>& inputs);
void finishGraph(Graph graph, ArrayRef<Value> outputs, const std::vector<std::string>& names);
/// Gives the results of a finished graph the names and the quantisation of `outputs`.
void describeResults(Graph graph, const std::vector<TensorInfo>& outputs);
/// Has the graph take `input` in place of one of its own, which `convert` makes of it.
void replaceInput(Graph graph, unsigned number, const TensorInfo& input,
                  llvm::function_ref<Value(Value)> convert);
/// The names of the inputs on whose elements, and not just sizes, `value` depends.
std::vector<std::string> inputsBehind(Value value);

/// The multiply-adds of a convolution or matrix product by the textbook method, or of a layer's,
/// over all rounds of the loops around it. Those whose number depends on data count as none.
Size macsOf(Operation* op);

/// The graph's inputs, outputs and multiply-adds.
ModuleInfo summarize(Graph graph);

} // namespace wherry::graph
