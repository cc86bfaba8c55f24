#include "compiler/rewrite/rewrites.h"

namespace wherry::graph {

void numberValues(Graph graph) {
  constexpr const char* kNumbered = "graph.numbered";
  auto numbered = graph->getAttrOfType<mlir::IntegerAttr>(kNumbered);
  int64_t next = numbered ? numbered.getInt() : 0;
  for (Operation* op : operationsOf(graph))
    if (op->getNumResults() > 0 && !isControlFlow(op) && !isa<ConstantOp>(op) && !originOf(op))
      setOrigin(op, next++);
  graph->setAttr(kNumbered, mlir::Builder(graph).getI64IntegerAttr(next));
}

} // namespace wherry::graph
