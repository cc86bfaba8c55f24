// One pass in order turns op(narrow(x)) into narrow(op(x)). Each conversion so moves on until it
// meets something that stores its result, and the others are left unused.
#include "compiler/import/common/halves.h"

#include "compiler/rewrite/quantized/affine.h"

namespace wherry::graph {
namespace {

constexpr const char* kAsked = "asked";

bool isHalf(Value x) { return isFloat(dtypeOf(x)) && byteWidth(dtypeOf(x)) == 2; }
bool isNarrowed(Value x) { return isHalf(x) && mapOf(x, Fn::Cast); }
bool isAsked(Value x) { return isNarrowed(x) && x.getDefiningOp()->hasAttr(kAsked); }

/// The constants of a block matrix stay as they are stored.
mlir::OperandRange arithmeticOperands(Operation* op) {
  return op->getOperands().take_front(isa<ScaledMatMulOp, ScaledRowsOp>(op) ? 1
                                                                            : op->getNumOperands());
}

bool onlyMoves(Operation* op) {
  auto scatter = dyn_cast<ScatterOp>(op);
  return isView(op) || isa<ConcatOp, PadOp, GatherOp, TopOp>(op) || (scatter && !scatter.getFn()) ||
         mapOf(op->getResult(0), Fn::Select);
}

bool seesRounding(Operation* op) {
  auto map = dyn_cast<MapOp>(op);
  return map && (!isFloat(dtypeOf(map)) || map->hasAttr(kAsked) ||
                 llvm::is_contained({Fn::Floor, Fn::Ceil, Fn::Round}, map.getFn()));
}

void widen(Operation* op) {
  Value result = op->getResult(0);
  auto computed = llvm::filter_to_vector(op->getOperands(),
                                         [](Value x) { return isHalf(x) && !constantOf(x); });
  // What is stored in 16 bits, such as a table or a cache, is moved as it is.
  if (onlyMoves(op) && (computed.empty() || !llvm::all_of(computed, isNarrowed)))
    return;
  auto isWide = [&](Value x) { return isNarrowed(x) && !(isAsked(x) && seesRounding(op)); };
  Builder g(op);
  if (mapOf(result, Fn::Cast)) {
    Value x = op->getOperand(0), source = isWide(x) ? x.getDefiningOp()->getOperand(0) : x;
    if (source != x)
      op->setOperand(0, g.convert(source, DType::F32));
    if (dtypeOf(op->getOperand(0)) == dtypeOf(result))
      bypass(op, op->getOperand(0));
    return;
  }
  Values operands(op->operand_begin(), op->operand_end());
  for (auto [at, x] : llvm::enumerate(arithmeticOperands(op))) {
    Value source = isWide(x) ? x.getDefiningOp()->getOperand(0) : x;
    operands[at] = isHalf(x) ? g.convert(source, DType::F32) : x;
  }
  Expr wide(g, rebuilt(op, operands, isHalf(result) ? DType::F32 : dtypeOf(result)));
  bool asked = onlyMoves(op) && llvm::all_of(computed, isAsked);
  bypass(op, asked ? roundedTo(wide, dtypeOf(result)) : wide.to(dtypeOf(result)));
}

} // namespace

Expr roundedTo(const Expr& x, DType type) {
  Expr y = x.to(type);
  if (y != x && mapOf(y, Fn::Cast))
    y.getDefiningOp()->setAttr(kAsked, mlir::UnitAttr::get(y.getContext()));
  return y;
}

void computeInFloat32(Graph graph) {
  for (Operation* op : operationsOf(graph))
    if (op->getNumResults() == 1 && !isControlFlow(op) && !isa<AttentionOp, CustomOp>(op) &&
        !mapOf(op->getResult(0), Fn::Bitcast) && llvm::any_of(arithmeticOperands(op), isHalf))
      widen(op);
  for (MapOp map : operationsOf<MapOp>(graph))
    map->removeAttr(kAsked);
  eraseUnused(graph);
}

} // namespace wherry::graph
