// conv(pad(x, 0)) becomes conv(x) with a window that starts earlier, and likewise for pools.
#include "compiler/rewrite/builder/builder.h"
#include "compiler/rewrite/rewrites.h"

namespace wherry::graph {

void foldPadding(Graph graph) {
  for (Operation* op : operationsOf(graph)) {
    auto pad = isa<ConvOp, PoolOp>(op) ? op->getOperand(0).getDefiningOp<PadOp>() : nullptr;
    if (!pad)
      continue;
    auto pool = dyn_cast<PoolOp>(op);
    double skipped =
        pool ? identityOf(pool.getFn(), dtypeOf(pad)).getDouble(0) : cast<ConvOp>(op).getFill();
    Value x = pad.getInput();
    if (scalarOf(pad.getFill()) != skipped || sizeOf(x, 0) != sizeOf(pad, 0) ||
        sizeOf(x, 1) != sizeOf(pad, 1))
      continue;
    Shape before = windowOf(op).before;
    for (auto [axis, size] : llvm::enumerate(before))
      size += pad.getBefore()[axis + 2];
    op->setOperand(0, x);
    op->setAttr("before", SizesAttr::get(op->getContext(), before));
  }
  eraseUnused(graph);
}

} // namespace wherry::graph
