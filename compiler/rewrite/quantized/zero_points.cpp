// (x - z) * w becomes x * w - z * sum(w). Dynamic quantisation finds z while the model runs, and
// integer kernels want the bytes of x as they are.
#include "compiler/rewrite/quantized/steps.h"

namespace wherry::graph {
namespace {

Value ofMatmul(Builder& g, MatMulOp op, const Expr& x, const Expr& zero) {
  Expr weights(g, op.getRight());
  if (zero.size(-1) != 1)
    return nullptr;
  return x.like(g.matmul(x.to(DType::I32), weights)) - zero * weights.sum({-2});
}

Value ofConv(Builder& g, ConvOp op, const Expr& x, const Expr& zero) {
  if (zero.count() != 1)
    return nullptr;
  // A tap outside the input counts for nothing, as one that reads the zero point does.
  Window window = windowOf(op);
  Shape before = join({0, 0}, window.before), after{0, 0};
  for (size_t axis = 0; axis < window.rank(); ++axis)
    after.push_back(max(window.overhang(axis, x.size(axis + 2), sizeOf(op, axis + 2)), 0));
  window.before.assign(window.rank(), 0);
  Expr padded = x.like(g.pad(x, zero, before, after)).to(DType::I32), filter(g, op.getFilter());
  Expr sums = x.like(g.conv(padded, filter, window, op.getGroups(), Expr(g, op).shape(2)));
  return sums - zero * filter.sum(axesBetween(1, x.rank())).along(1, x.rank());
}

/// The bytes that `x` is widened from, or null.
Value bytesOf(Value x) {
  MapOp cast = mapOf(x, Fn::Cast);
  Value bytes = cast ? cast.getOperand(0) : nullptr;
  return bytes && isNarrow(bytes) && byteWidth(dtypeOf(bytes)) == 1 ? bytes : nullptr;
}

} // namespace

void hoistZeroPoints(Graph graph) {
  for (Operation* op : operationsOf(graph)) {
    if (!isa<MatMulOp, ConvOp>(op) || dtypeOf(op->getResult(0)) != DType::I32 ||
        !constantOf(op->getOperand(1)))
      continue;
    MapOp centred = mapOf(op->getOperand(0), Fn::Sub);
    Value bytes = centred ? bytesOf(centred.getOperand(0)) : nullptr;
    if (!bytes || shapeOf(bytes) != shapeOf(centred))
      continue;
    Value zero = centred.getOperand(1), narrowZero = zero;
    while (auto reshape = narrowZero.getDefiningOp<ReshapeOp>())
      narrowZero = reshape.getInput();
    narrowZero = bytesOf(narrowZero);
    if (!narrowZero || dtypeOf(narrowZero) != dtypeOf(bytes))
      continue;
    Builder g(op);
    auto conv = dyn_cast<ConvOp>(op);
    if (Value sums = conv ? ofConv(g, conv, {g, bytes}, {g, zero})
                          : ofMatmul(g, cast<MatMulOp>(op), {g, bytes}, {g, zero}))
      bypass(op, sums);
  }
  eraseUnused(graph);
}

} // namespace wherry::graph
