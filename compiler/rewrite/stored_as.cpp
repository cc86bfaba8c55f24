#include "compiler/rewrite/stored_as.h"

#include "compiler/rewrite/builder/builder.h"
#include "compiler/rewrite/ranges.h"
#include "compiler/rewrite/spans.h"

#include <cmath>

namespace wherry::graph {
namespace {

constexpr int kMaxDepth = 12;
constexpr Range kHalfOfInt32{INT32_MIN / 2, INT32_MAX / 2};
/// Marks the last map of a conversion back, which its operand can stand in for.
constexpr const char* kRestored = "restored";

Builder builderAfter(Value x) {
  Operation* op = x.getDefiningOp();
  Builder g(op ? op->getNextNode() : &x.getParentBlock()->front());
  if (op)
    g.setNodeName(nodeNameOf(op));
  return g;
}

Value converted(Builder& g, Value x, DType type) {
  if (byteWidth(dtypeOf(x)) != byteWidth(type))
    return g.convert(x, type);
  return g.bitcast(g.map(Fn::Xor, x, double(-storageOffset(dtypeOf(x), type))), type);
}

/// `x` plus a constant, which costs nothing as a part of one that is added on the way to x; or
/// null. It must be `exact` down to the shift, whose operand has room for it.
Value raised(Builder& g, Value x, Value offset, bool exact) {
  auto map = x.getDefiningOp<MapOp>();
  if (!map || !x.hasOneUse() || dtypeOf(x) != DType::I32 || map.getNumOperands() != 2)
    return nullptr;
  Fn fn = map.getFn();
  Value a = map.getOperand(0), b = map.getOperand(1);
  if (fn == Fn::Add && !exact) {
    if (constantOf(b))
      return g.add(a, g.add(b, offset));
    Value inner = raised(g, a, offset, false);
    return inner ? g.add(inner, b) : nullptr;
  }
  if (!constantOf(b) || !exact)
    return nullptr;
  if (fn == Fn::Min || fn == Fn::Max) {
    Value inner = holds(kHalfOfInt32, rangeOf(b)) ? raised(g, a, offset, true) : nullptr;
    return inner ? g.map(fn, {inner, g.add(b, offset)}) : nullptr;
  }
  if (fn != Fn::ShiftRight || !holds({0, 29 - std::ilogb(*scalarOf(offset))}, rangeOf(b)) ||
      !holds(kHalfOfInt32, rangeOf(a)))
    return nullptr;
  Value inner = raised(g, a, g.map(Fn::ShiftLeft, {offset, b}), false);
  return inner ? g.map(fn, {inner, b}) : nullptr;
}

/// converted(), but where `x` is narrowed from a rescale, that adds the offset.
Value madeAs(Builder& g, Value x, DType type) {
  auto cast = x.getDefiningOp<MapOp>();
  int64_t offset = storageOffset(dtypeOf(x), type);
  Value wide = cast && cast.getFn() == Fn::Cast && offset != 0
                   ? raised(g, cast.getOperand(0), g.scalar(DType::I32, offset), true)
                   : nullptr;
  return wide ? g.convert(wide, type) : converted(g, x, type);
}

/// Whether `op` only moves or picks elements, so that it can do so in any kind of storage.
bool keepsElements(Operation* op) {
  auto pool = dyn_cast<PoolOp>(op);
  return isView(op) || isa<ConcatOp, PadOp>(op) || (pool && pool.getFn() == Fn::Max);
}

/// Whether `op` reads 8-bit values only to widen them, and so can take int16 as well.
bool widens(Operation* op) {
  auto map = dyn_cast<MapOp>(op);
  return (map ? map.getFn() == Fn::Cast : isa<ConvOp, MatMulOp>(op) && spanOf(op) == 0) &&
         byteWidth(dtypeOf(op->getResult(0))) >= 4;
}

Value storedAs(Value x, DType type, int depth) {
  if (Value before = restoredFrom(x); before && dtypeOf(before) == type)
    return before;
  Builder g = builderAfter(x);
  Operation* op = x.getDefiningOp();
  if (!op || isa<ConstantOp>(op) || isControlFlow(op) || restoredFrom(x))
    return converted(g, x, type);

  bool widened = byteWidth(type) > byteWidth(dtypeOf(x));
  auto uses = llvm::to_vector(llvm::make_pointer_range(x.getUses()));
  Value stored;
  // An input is converted in the axes of its readers, so that it can run in bands with them.
  bool viewsInput = isView(op) && !op->getOperand(0).getDefiningOp();
  // A window that lies wholly outside gives its type's least value, which int16 would change.
  if (depth < kMaxDepth && keepsElements(op) && !viewsInput && !(isa<PoolOp>(op) && widened)) {
    llvm::SmallVector<Value> operands;
    for (size_t at = 0; at < op->getNumOperands(); ++at)
      operands.push_back(storedAs(op->getOperand(at), type, depth + 1));
    Operation* twin = mlir::OpBuilder(op).clone(*op);
    twin->setOperands(operands);
    stored = twin->getResult(0);
    stored.setType(tensorType(x.getContext(), type, shapeOf(x)));
  } else {
    stored = madeAs(g, x, type);
    // `check` knows how to compare a layer that is stored in another kind.
    if (std::optional<int64_t> origin = originOf(op))
      setOrigin(stored.getDefiningOp(), *origin);
  }

  Value restored = converted(g, stored, dtypeOf(x));
  restored.getDefiningOp()->setAttr(kRestored, mlir::UnitAttr::get(x.getContext()));
  for (mlir::OpOperand* use : uses)
    use->set(widened && widens(use->getOwner()) ? stored : restored);
  return stored;
}

} // namespace

Value restoredFrom(Value x) {
  Operation* op = x.getDefiningOp();
  if (!op || !op->hasAttr(kRestored))
    return nullptr;
  Value before = op->getOperand(0);
  return cast<MapOp>(op).getFn() == Fn::Cast ? before : before.getDefiningOp()->getOperand(0);
}

int64_t storageOffset(DType from, DType to) {
  return byteWidth(from) == byteWidth(to) ? rangeOf(to).low - rangeOf(from).low : 0;
}

Value storedAs(Value x, DType type) { return dtypeOf(x) == type ? x : storedAs(x, type, 0); }

} // namespace wherry::graph
