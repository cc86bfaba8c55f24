// The left operand of a scaled_matmul is rounded by a layer of its own, so that a transformer's
// queries, keys and values round their input once between them.
#include "compiler/isa/isa.h"
#include "compiler/rewrite/builder/builder.h"
#include "compiler/rewrite/rewrites.h"

namespace wherry::graph {

void quantizeBlocks(Graph graph, const Processor& processor) {
  if (instructionSetOf(processor).blockKernels.empty())
    return;
  llvm::DenseMap<std::pair<Value, mlir::Block*>, Value> rounded;
  for (ScaledMatMulOp op : operationsOf<ScaledMatMulOp>(graph)) {
    // A RoundedBlock has sums for its halves, and for nothing shorter.
    int64_t block = op.getBlock(), depth = sizeOf(op.getCodes(), 1).constant();
    bool fits = block % (RoundedBlock::kSteps / 2) == 0 || block >= depth;
    if (!op.getRoundsLeft() || !fits || dtypeOf(op.getLeft()) != DType::F32 ||
        !shapeOf(op.getLeft()).back().isConstant())
      continue;
    Value& bytes = rounded[{op.getLeft(), op->getBlock()}];
    if (!bytes)
      bytes = Builder(op).quantizeBlocks(op.getLeft());
    op.getLeftMutable().assign(bytes);
  }
}

} // namespace wherry::graph
