#include "compiler/kernels/products/across.h"
#include "compiler/kernels/products/block_weights.h"
#include "compiler/kernels/products/contraction.h"
#include "compiler/kernels/schedules.h"
#include "compiler/rewrite/spans.h"

namespace wherry {
namespace {

template <typename Op>
std::string scheduleProduct(Kernel& k, Op op, Value right, const Size& depth, const Epilogue& out,
                            const BlockWeights* blocks) {
  int64_t rank = graph::rankOf(op);
  Contraction c{.column = rank - 1,
                .leftType = graph::dtypeOf(op.getLeft()),
                .sumType = graph::dtypeOf(op),
                .depth = depth,
                .right = right,
                .span = graph::spanOf(op),
                .blocks = blocks};
  // Matrices that share one right operand are just more rows.
  for (int64_t axis = 0; axis < rank - 1; ++axis)
    (blocks || axis == rank - 2 || graph::sizeOf(right, axis) == 1 ? c.rows : c.batch)
        .push_back(axis);
  if (!blocks)
    c.rightLayout = Kernel::layoutOf(right).permuted(join(c.batch, {rank - 2, rank - 1}));

  View left = k.view(op.getLeft(), {out.shape(), Kernel::layoutOf(op.getLeft()).strides});
  c.leftStride = left.stride(rank - 1);
  c.left = [&](Index batch, Index row) -> Contraction::Row {
    return [start = left.at(c.batch, batch).at(c.rows, row).pointer()](ArrayRef<Index>) {
      return start;
    };
  };
  return scheduleContraction(k, c, out);
}

} // namespace

std::string schedule(Kernel& k, graph::MatMulOp op, const Epilogue& out) {
  if (std::optional<std::string> across = scheduleAcross(k, op, out))
    return *across;
  return "tile " + scheduleProduct(k, op, op.getRight(), graph::shapeOf(op.getRight()).end()[-2],
                                   out, nullptr);
}

std::string schedule(Kernel& k, graph::ScaledMatMulOp op, const Epilogue& out) {
  std::unique_ptr<BlockWeights> blocks =
      isFloat(graph::dtypeOf(op.getLeft())) ? blocksByFloats(k, op) : blocksByBytes(k, op);
  return blocks->text() + " " +
         scheduleProduct(k, op, op.getCodes(), graph::sizeOf(op.getCodes(), 1), out, blocks.get());
}

} // namespace wherry
