// Layers grow backwards from their results. An operation joins the layer that all of its users are
// in, provided that they are maps of its own shape, so nothing is ever computed twice and a layer
// has one result. Each layer takes at most one operation that is not a map, its anchor.
#include "compiler/rewrite/rewrites.h"

#include <deque>

namespace wherry::graph {
namespace {

/// Schedules emit the maps once for each register of a tile, so their number bounds code size.
/// Those on integers are mostly one instruction each, and count for less.
constexpr int kMaxWeight = 96;
constexpr int kFloatMapWeight = 3;

struct Group {
  std::vector<Operation*> operations; ///< Last first.
  int weight = 0;
  /// The anchor, which is chosen early if it is the source of a quantised value in the group.
  Operation* anchor = nullptr;
};

/// The anchor that a chain of maps starts from, by the last map of each chain.
using Sources = llvm::DenseMap<Operation*, Operation*>;

Sources sourcesOf(ArrayRef<Operation*> operations) {
  Sources sources;
  for (Operation* op : operations) {
    if (isa<MatMulOp, ConvOp, ConvTransposeOp, PoolOp, ReduceOp>(op))
      sources[op] = op;
    for (Value operand : isa<MapOp>(op) ? op->getOperands() : mlir::ValueRange())
      if (Operation* source = sources.lookup(operand.getDefiningOp());
          source && shapeOf(operand) == shapeOf(op->getResult(0)) &&
          (operand.hasOneUse() || byteWidth(dtypeOf(operand)) > 2))
        sources[op] = source;
  }
  return sources;
}

/// The anchor that must be in the same layer as `op`. Were a requantisation parted from its sums,
/// those would be written out at four times the size.
Operation* anchorNeededBy(Operation* op, const Sources& sources) {
  if (!isa<MapOp>(op))
    return op;
  DType type = dtypeOf(op->getResult(0));
  bool quantised = !isFloat(type) && type != DType::Bool && byteWidth(type) <= 2;
  return quantised ? sources.lookup(op) : nullptr;
}

Group* groupToJoin(Operation* op, Operation* anchor,
                   const llvm::DenseMap<Operation*, Group*>& groupOf) {
  // A scatter revisits its result, so no element of it is final while it is in a register.
  if (op->use_empty() || isa<ScatterOp, CustomOp>(op))
    return nullptr;
  Group* group = groupOf.lookup(*op->user_begin());
  for (Operation* user : op->getUsers())
    if (!isa<MapOp>(user) || groupOf.lookup(user) != group || user->getBlock() != op->getBlock())
      return nullptr;
  bool fits = (!anchor || !group->anchor || group->anchor == anchor) &&
              (!isa<MapOp>(op) || group->weight < kMaxWeight);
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
  Sources sources = sourcesOf(operations);
  for (Operation* op : llvm::reverse(operations)) {
    if (op->getNumResults() == 0 || op->getNumRegions() > 0 || isView(op) ||
        isa<ConstantOp, ConcatOp>(op))
      continue;
    Operation* anchor = anchorNeededBy(op, sources);
    Group* group = groupToJoin(op, anchor, groupOf);
    if (!group)
      group = &groups.emplace_back();
    group->operations.push_back(op);
    group->weight += isFloat(dtypeOf(op->getResult(0))) ? kFloatMapWeight : 1;
    group->anchor = anchor ? anchor : group->anchor;
    groupOf[op] = group;
  }
  for (const Group& group : groups)
    makeLayer(group);
}

} // namespace wherry::graph
