#include "compiler/memory/merge.h"

#include "compiler/memory/place.h"
#include "compiler/memory/state.h"

#include <mlir/IR/IRMapping.h>

namespace wherry::graph {
namespace {

LayerOp merge(ArrayRef<LayerOp> layers) {
  LayerOp last = layers.back();
  mlir::OpBuilder builder(last);
  auto merged = LayerOp::create(builder, last.getLoc(), last.getType());
  merged->setAttrs(last->getAttrs());
  builder.createBlock(&merged.getRegion());
  mlir::IRMapping copies;
  for (LayerOp layer : layers) {
    for (Operation& op : layer.getBody()->without_terminator())
      builder.clone(op, copies);
    copies.map(layer.getResult(), copies.lookup(layer.getBody()->getTerminator()->getOperand(0)));
  }
  YieldOp::create(builder, last.getLoc(), copies.lookup(last.getResult()));
  return merged;
}

/// A layer that moved past that one could find the state that it reads overwritten.
bool overwritesStateBetween(LayerOp first, LayerOp last) {
  return llvm::any_of(llvm::make_range(first->getIterator(), last->getIterator()),
                      [](Operation& op) { return isa<LayerOp>(op) && stateWrittenBy(&op); });
}

/// Frees the buffers that nothing is placed in any more.
void dropUnusedBuffers(Graph graph) {
  Shape before = arenaBuffersOf(graph), after(before.size(), 0);
  for (Operation* op : operationsOf(graph))
    if (isa<LayerOp, ConcatOp>(op) || isControlFlow(op))
      for (Value result : op->getResults())
        if (Place place = placeOf(result); place.storage == Storage::Arena)
          after[place.buffer] = before[place.buffer];
  setArenaBuffers(graph, after);
}

} // namespace

llvm::SmallVector<Part> partsOf(LayerOp layer) {
  llvm::SmallVector<Part> parts;
  mlir::Block::iterator first = layer.getBody()->begin();
  Operation* anchor = nullptr;
  for (Operation& op : layer.getBody()->without_terminator()) {
    anchor = isa<MapOp>(op) ? anchor : &op;
    if (llvm::all_of(op.getUsers(), llvm::IsaPred<MapOp, YieldOp>))
      continue;
    mlir::Block::iterator end = std::next(op.getIterator());
    parts.push_back({{std::exchange(first, end), end}, std::exchange(anchor, {}), op.getResult(0)});
  }
  Operation* yield = layer.getBody()->getTerminator();
  parts.push_back({{first, yield->getIterator()}, anchor, yield->getOperand(0)});
  return parts;
}

LayerOp privateLayer(Value x, Operation* user) {
  auto layer = x.getDefiningOp<LayerOp>();
  bool fits = layer && x.hasOneUse() && layer->getBlock() == user->getBlock() &&
              layer.getAnchor() && partsOf(layer).size() == 1 &&
              placeOf(x).storage == Storage::Arena;
  return fits ? layer : nullptr;
}

void mergeLayers(Graph graph, llvm::function_ref<llvm::SmallVector<LayerOp>(LayerOp)> match,
                 llvm::function_ref<bool(LayerOp)> fits) {
  llvm::DenseSet<Operation*> gone;
  for (LayerOp layer : operationsOf<LayerOp>(graph)) {
    if (gone.contains(layer) || partsOf(layer).size() > 1)
      continue;
    llvm::SmallVector<LayerOp> layers = match(layer);
    if (layers.size() < 2 || overwritesStateBetween(layers.front(), layers.back()))
      continue;
    LayerOp merged = merge(layers);
    if (!fits(merged)) {
      merged.erase();
      continue;
    }
    layers.back()->replaceAllUsesWith(merged);
    for (LayerOp part : llvm::reverse(layers)) {
      gone.insert(part);
      part.erase();
    }
  }
  if (!gone.empty())
    dropUnusedBuffers(graph);
}

} // namespace wherry::graph
