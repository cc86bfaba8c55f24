// To read a tensor, the CPU waits for every launch before it. Two kinds of measure need not cost
// that wait. One of an input is made before any launch. One that only serves to refuse bad inputs
// is made where the CPU next waits, mostly at the end: kernels check their own indices, so until
// then bad inputs only give results that nobody will see.
#include "compiler/gpu/stages.h"

#include <set>

namespace wherry::gpu {

using namespace graph;

namespace {

/// The operations that mention each late symbol, but for those that define it.
std::map<std::string, llvm::SmallVector<Operation*>> usersOfSymbols(Graph graph) {
  std::map<std::string, llvm::SmallVector<Operation*>> users;
  for (Operation* op : operationsOf(graph)) {
    Shape sizes;
    for (Value result : op->getResults())
      llvm::append_range(sizes, shapeOf(result));
    for (mlir::NamedAttribute attribute : op->getAttrDictionary())
      if (auto list = dyn_cast<SizesAttr>(attribute.getValue()); list && !isa<MeasureOp>(op))
        llvm::append_range(sizes, list.getValue());
    for (const Size& size : sizes)
      size.forEachSymbol([&](const Size::Atom& symbol) {
        if (symbol.lateNumber())
          users[symbol.name].push_back(op);
      });
  }
  return users;
}

/// Has a measure of an input's own elements read them where they lie, first of all.
bool hoist(MeasureOp measure, mlir::Block& body) {
  Value x = measure.getInput();
  for (Operation* op; (op = x.getDefiningOp()); x = op->getOperand(0)) {
    auto map = dyn_cast<MapOp>(op);
    if (map ? map.getFn() != Fn::Cast || dtypeOf(map) != DType::I64 : !isa<ReshapeOp>(op))
      return false;
  }
  if (x.getParentBlock() != &body || !isStatic(shapeOf(x)) ||
      (dtypeOf(x) != DType::I32 && dtypeOf(x) != DType::I64))
    return false;
  measure->setOperand(0, x);
  measure->moveBefore(&body.front());
  return true;
}

} // namespace

void moveMeasures(Graph graph) {
  mlir::Block& body = graph.front();
  if (body.getOps<MeasureOp>().empty())
    return;
  auto users = usersOfSymbols(graph);
  auto usersOf = [&](MeasureOp measure) {
    llvm::SmallVector<Operation*> all;
    for (const Size& symbol : measure.getDefines())
      llvm::append_range(all, users[symbol.asSymbol()->name]);
    return all;
  };
  auto isCheck = [&](Operation* op) { return isa<RequireOp>(op) && op->getBlock() == &body; };
  auto isTruth = [](const Size& symbol) { return symbol.range().high == 1; };

  std::vector<Operation*> waiting;
  std::set<Operation*> checks;
  for (Operation* op : llvm::to_vector(llvm::make_pointer_range(body))) {
    auto measure = dyn_cast<MeasureOp>(op);
    // The CPU works out a list of sizes for itself.
    if (measure && (measure.getInput().getDefiningOp<SizesOp>() || hoist(measure, body)))
      continue;
    // Other sizes than a truth value may tie together two that kernels rely on.
    if (measure && llvm::all_of(measure.getDefines(), isTruth) &&
        llvm::all_of(usersOf(measure), isCheck)) {
      waiting.push_back(op);
      for (Operation* check : usersOf(measure))
        checks.insert(check);
    } else if (checks.contains(op) && !waiting.empty()) {
      waiting.push_back(op);
    } else if (measure || isControlFlow(op) || isa<CustomOp, mlir::func::ReturnOp>(op)) {
      for (Operation* moved : std::exchange(waiting, {}))
        moved->moveBefore(op);
    }
  }
  eraseUnused(graph);
}

} // namespace wherry::gpu
