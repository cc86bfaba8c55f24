#include "compiler/kernels/products/contraction.h"
#include "compiler/kernels/schedules.h"

namespace wherry {

std::string schedule(Kernel& k, graph::MatMulOp op, const Epilogue& out) {
  int64_t rank = graph::rankOf(op);
  Contraction c{.column = rank - 1,
                .leftType = graph::dtypeOf(op.getLeft()),
                .sumType = graph::dtypeOf(op),
                .depth = graph::sizeOf(op.getRight(), rank - 2),
                .right = op.getRight()};
  // Matrices that share one right operand are just more rows.
  for (int64_t axis = 0; axis < rank - 2; ++axis)
    (graph::sizeOf(op.getRight(), axis) == 1 ? c.rows : c.batch).push_back(axis);
  c.rows.push_back(rank - 2);
  c.rightLayout = Kernel::layoutOf(op.getRight()).permuted(join(c.batch, {rank - 2, rank - 1}));

  View left = k.view(op.getLeft(), {out.shape(), Kernel::layoutOf(op.getLeft()).strides});
  c.leftStride = left.stride(rank - 1);
  c.left = [&](Index batch, Index row) -> Contraction::Row {
    return [start = left.at(c.batch, batch).at(c.rows, row).pointer()](ArrayRef<Index>) {
      return start;
    };
  };
  return "tile " + scheduleContraction(k, c, out);
}

} // namespace wherry
