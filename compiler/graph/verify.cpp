// The invariants of each primitive. Importers turn a user's mistakes into errors before this, so a
// failure here is a fault in the compiler or in hand-written IR.
#include "compiler/graph/axes.h"
#include "compiler/graph/block_matrix.h"

namespace wherry::graph {
namespace {

using mlir::LogicalResult;

LogicalResult expect(Operation* op, bool holds, const char* invariant) {
  return holds ? mlir::success() : op->emitOpError("needs ") << invariant;
}

bool mayEqual(const Size& a, const Size& b) { return a == b || !a.isConstant() || !b.isConstant(); }

/// Whether each operand broadcasts to the result, leaving aside the axes in `except`.
bool operandsBroadcast(Operation* op, const Axes& except = {}) {
  Shape result = shapeOf(op->getResult(0));
  return llvm::all_of(op->getOperands(), [&](Value operand) {
    Shape shape = shapeOf(operand);
    return shape.size() == result.size() &&
           llvm::all_of(otherAxes(except, result.size()), [&](int64_t axis) {
             return shape[axis] == 1 || mayEqual(shape[axis], result[axis]);
           });
  });
}

bool hasAxis(Operation* op, uint64_t axis) { return axis < rankOf(op->getResult(0)); }

template <typename Op>
LogicalResult verifyAlongAxis(Op op) {
  return expect(op, hasAxis(op, op.getAxis()) && operandsBroadcast(op, {int64_t(op.getAxis())}),
                "an axis of the result, and operands that match it on the others");
}

template <typename Op>
LogicalResult verifyWindow(Op op) {
  size_t spatial = rankOf(op) - 2;
  return expect(
      op,
      rankOf(op) > 2 && op.getStrides().size() == spatial && op.getDilations().size() == spatial &&
          op.getBefore().size() == spatial &&
          llvm::all_of(op->getOperands(), [&](Value v) { return rankOf(v) == rankOf(op); }),
      "operands of one rank, and a stride, dilation and padding for each spatial axis");
}

template <typename Op>
LogicalResult verifyBlockMatrix(Op op) {
  int64_t block = op.getBlock(), superBlock = op.getSuperBlock();
  if (rankOf(op.getCodes()) != 2 || block < 1 || superBlock < block || superBlock % block != 0)
    return expect(op, false, "a matrix of codes, and super-blocks of whole blocks");
  auto fits = [&](Value parameter, int64_t length) {
    Shape blocks{sizeOf(op.getCodes(), 0), ceilDiv(sizeOf(op.getCodes(), 1), length)};
    return shapeOf(parameter) == blocks || shapeOf(parameter) == Shape{1, 1};
  };
  return expect(op,
                fits(op.getScales(), block) && fits(op.getZeros(), block) &&
                    fits(op.getMins(), block) && fits(op.getSuperScales(), superBlock) &&
                    fits(op.getSuperMins(), superBlock),
                "parameters for each row and block, or one for all");
}

} // namespace

LogicalResult SizesOp::verify() {
  return expect(*this, countOf(*this) == int64_t(getValues().size()), "a value for each element");
}

LogicalResult IotaOp::verify() {
  return expect(*this, rankOf(*this) == 1 && dtypeOf(*this) == DType::I64, "an int64 vector");
}

LogicalResult ReshapeOp::verify() {
  return expect(*this, mayEqual(countOf(getInput()), countOf(*this)), "as many elements out as in");
}

LogicalResult TransposeOp::verify() {
  Axes order = getOrder().vec();
  return expect(*this,
                isPermutation(order, rankOf(getInput())) &&
                    pick(shapeOf(getInput()), order) == shapeOf(*this),
                "a permutation of the input's axes");
}

LogicalResult SliceOp::verify() {
  size_t rank = rankOf(getInput());
  return expect(*this,
                rankOf(*this) == rank && getStarts().size() == rank && getSteps().size() == rank,
                "a start and a step for each axis");
}

LogicalResult BroadcastOp::verify() {
  return expect(*this, operandsBroadcast(*this), "an input that broadcasts to the result");
}

LogicalResult PadOp::verify() {
  return expect(*this, getBefore().size() == rankOf(getInput()) && rankOf(getFill()) == 0,
                "a padding for each axis, and a scalar to fill with");
}

LogicalResult MapOp::verify() {
  if (getFn() == Fn::Lookup)
    return expect(*this,
                  getNumOperands() == 1 && byteWidth(dtypeOf(getOperand(0))) == 1 && getTable() &&
                      getTable()->size() == 256,
                  "one 8-bit operand and a table of 256 bytes");
  return expect(*this, getNumOperands() == arityOf(getFn()) && operandsBroadcast(*this),
                "its function's number of operands, each of which broadcasts to the result");
}

LogicalResult ReduceOp::verify() {
  return expect(*this,
                llvm::all_of(getAxes(), [&](int64_t axis) { return hasAxis(*this, axis); }) &&
                    operandsBroadcast(*this, getAxes().vec()),
                "axes of the input, and a result that keeps the others");
}

LogicalResult MatMulOp::verify() {
  int64_t rank = rankOf(*this);
  return expect(*this,
                rank >= 2 && operandsBroadcast(*this, {rank - 2, rank - 1}) &&
                    mayEqual(sizeOf(getLeft(), rank - 1), sizeOf(getRight(), rank - 2)),
                "[..., M, K] and [..., K, N]");
}

LogicalResult ScaledMatMulOp::verify() {
  if (mlir::failed(verifyBlockMatrix(*this)))
    return mlir::failure();
  Size depth = sizeOf(getCodes(), 1);
  bool rounded = getRoundsLeft() && !isFloat(dtypeOf(getLeft()));
  return expect(
      *this,
      rankOf(*this) >= 2 && rankOf(getLeft()) == rankOf(*this) &&
          mayEqual(shapeOf(getLeft()).back(), rounded ? RoundedBlock::bytesOf(depth) : depth),
      "[..., M, K] and [N, K]");
}

LogicalResult ScaledRowsOp::verify() {
  if (mlir::failed(verifyBlockMatrix(*this)))
    return mlir::failure();
  return expect(*this,
                rankOf(*this) >= 1 && rankOf(getIndices()) == rankOf(*this) &&
                    shapeOf(getIndices()).back() == 1 &&
                    shapeOf(*this).back() == sizeOf(getCodes(), 1),
                "indices [..., 1] and a result [..., K]");
}

LogicalResult QuantizeBlocksOp::verify() {
  return expect(*this,
                rankOf(*this) >= 1 && rankOf(getInput()) == rankOf(*this) &&
                    shapeOf(*this).back() == RoundedBlock::bytesOf(shapeOf(getInput()).back()),
                "rows that hold the input's blocks");
}

LogicalResult CustomOp::verify() {
  return expect(*this,
                rankOf(*this) == 1 && getTypes().size() == getRanks().size() &&
                    llvm::sum_of(getRanks(), size_t{0}) == getSizes().size(),
                "a vector, and a type and a shape for each output");
}

LogicalResult ConcatOp::verify() { return verifyAlongAxis(*this); }
LogicalResult GatherOp::verify() { return verifyAlongAxis(*this); }
LogicalResult ScatterOp::verify() { return verifyAlongAxis(*this); }
LogicalResult TopOp::verify() { return verifyAlongAxis(*this); }
LogicalResult AccumulateOp::verify() { return verifyAlongAxis(*this); }
LogicalResult SoftmaxOp::verify() { return verifyAlongAxis(*this); }
LogicalResult NormalizeOp::verify() { return verifyAlongAxis(*this); }
LogicalResult ConvOp::verify() { return verifyWindow(*this); }
LogicalResult ConvTransposeOp::verify() { return verifyWindow(*this); }
LogicalResult PoolOp::verify() { return verifyWindow(*this); }

} // namespace wherry::graph
