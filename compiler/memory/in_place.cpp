// A map, or the residual of a product, reads each element just before its result is stored. So the
// result can take the operand's buffer, if that has the same layout and no later reader.
#include "compiler/memory/arena.h"
#include "compiler/memory/least_memory.h"
#include "compiler/memory/merge.h"
#include "compiler/memory/place.h"

namespace wherry::graph {
namespace {

/// Whether every read of `buffer` by `layer` is of the element that it is about to store.
bool readsInStep(LayerOp layer, int64_t buffer) {
  Place result = placeOf(layer);
  result.buffer = buffer;
  for (Operation& op : *layer.getBody()) {
    for (Value x : op.getOperands()) {
      if (x.getParentBlock() == layer.getBody() || placeOf(x).storage != Storage::Arena ||
          placeOf(x).buffer != buffer)
        continue;
      if (!isa<MapOp>(op) || placeOf(x) != result || shapeOf(x) != shapeOf(layer) ||
          byteWidth(dtypeOf(x)) != byteWidth(dtypeOf(layer)))
        return false;
    }
  }
  return true;
}

} // namespace

void workInPlace(Graph graph) {
  std::vector<Lifetime> lives = lifetimesOf(graph);
  std::vector<Operation*> operations = operationsOf(graph);
  Dims writers(lives.size()), home = axesBetween(0, lives.size());
  for (Operation* op : operations)
    if (isa<LayerOp>(op) || isControlFlow(op))
      for (Value result : op->getResults())
        if (Place place = placeOf(result); place.storage == Storage::Arena)
          writers[place.buffer] += isControlFlow(op) ? 2 : 1;

  Shape bytes = arenaBuffersOf(graph);
  for (Operation* op : operations) {
    if (!isa<LayerOp, ConcatOp>(op) && !isView(op))
      continue;
    Place place = placeOf(op->getResult(0));
    if (place.storage != Storage::Arena)
      continue;
    auto layer = dyn_cast<LayerOp>(op);
    int64_t own = place.buffer;
    // The other schedules pass over their result more than once.
    bool may = layer && partsOf(layer).size() == 1 && writers[own] == 1 &&
               bytes[own].isConstant() &&
               bytes[own] == countOf(layer) * byteWidth(dtypeOf(layer)) &&
               (!layer.getAnchor() || isa<ConvOp, MatMulOp, PoolOp>(layer.getAnchor()));
    for (Value x : may ? layer.getInputs() : llvm::SmallVector<Value>()) {
      int64_t other = placeOf(x).buffer;
      if (placeOf(x).storage != Storage::Arena || bytes[other] != bytes[own] ||
          lives[other].last != lives[own].first || !readsInStep(layer, other))
        continue;
      home[own] = other;
      lives[other].last = lives[own].last;
      bytes[own] = 0;
      break;
    }
    place.buffer = home[own];
    setPlace(op, place);
  }
  setArenaBuffers(graph, bytes);
}

} // namespace wherry::graph
