// Layers grow backwards from their results. An operation joins the layer that all of its users are
// in, provided that they are maps of its own shape, so nothing is ever computed twice and a layer
// has one result. Each layer takes at most one operation that is not a map, its anchor.
#include "compiler/rewrite/rewrites.h"

#include <deque>

namespace wherry::graph {
namespace {

/// Schedules emit the maps once for each register of a tile, so their number bounds code size.
constexpr size_t kMaxOperations = 32;

struct Group {
  std::vector<Operation*> operations; ///< Last first.
  bool anchored = false;
};

Group* groupToJoin(Operation* op, const llvm::DenseMap<Operation*, Group*>& groupOf) {
  // A scatter revisits its result, so no element of it is final while it is in a register.
  if (op->use_empty() || isa<ScatterOp>(op))
    return nullptr;
  Group* group = groupOf.lookup(*op->user_begin());
  for (Operation* user : op->getUsers())
    if (!isa<MapOp>(user) || groupOf.lookup(user) != group || user->getBlock() != op->getBlock())
      return nullptr;
  bool fits = isa<MapOp>(op) ? group->operations.size() < kMaxOperations : !group->anchored;
  Value result = group->operations[0]->getResult(0);
  return fits && shapeOf(op->getResult(0)) == shapeOf(result) ? group : nullptr;
}

void makeLayer(const Group& group) {
  Operation* last = group.operations[0];
  mlir::OpBuilder builder(last);
  auto layer =
      LayerOp::create(builder, group.operations.back()->getLoc(), last->getResult(0).getType());
  mlir::Block* body = builder.createBlock(&layer.getRegion());
  for (Operation* op : llvm::reverse(group.operations))
    op->moveBefore(body, body->end());
  last->replaceAllUsesWith(layer);
  YieldOp::create(builder, last->getLoc(), last->getResult(0));
  if (Operation* anchor = layer.getAnchor())
    layer->setLoc(anchor->getLoc());
  if (std::optional<int64_t> origin = originOf(last))
    setOrigin(layer, *origin);
}

} // namespace

void fuse(Graph graph) {
  std::deque<Group> groups;
  llvm::DenseMap<Operation*, Group*> groupOf;
  std::vector<Operation*> operations = operationsOf(graph);
  for (Operation* op : llvm::reverse(operations)) {
    if (op->getNumResults() == 0 || op->getNumRegions() > 0 || isView(op) ||
        isa<ConstantOp, ConcatOp>(op))
      continue;
    Group* group = groupToJoin(op, groupOf);
    if (!group)
      group = &groups.emplace_back();
    group->operations.push_back(op);
    group->anchored |= !isa<MapOp>(op);
    groupOf[op] = group;
  }
  for (const Group& group : groups)
    makeLayer(group);
}

} // namespace wherry::graph
