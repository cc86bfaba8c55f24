// A band is a copy of its layer on slices of the operands. The rows that a member holds are the
// concatenation of what it kept and what it has just made, so the choice of layouts has the layer
// write straight into that, and copies only the few kept rows.
#include "compiler/graph/rows.h"
#include "compiler/memory/bands.h"
#include "compiler/rewrite/builder/builder.h"

#include <mlir/IR/IRMapping.h>

namespace wherry::graph {
namespace {

/// The rows of a member from `first` on.
struct Held {
  Value rows;
  int64_t first = 0;

  Value between(Builder& g, int64_t begin, int64_t end) const {
    return g.slice(rows, kRowAxis, begin - first, end - begin);
  }
};

void setRows(Value value, int64_t rows) {
  Shape shape = shapeOf(value);
  shape[kRowAxis] = rows;
  value.setType(tensorType(value.getContext(), dtypeOf(value), shape));
}

Value makeBand(const Chain::Member& member, const Chain::Band& band, const std::vector<Held>& held,
               Operation* place) {
  mlir::IRMapping copies;
  Operation* copy = mlir::OpBuilder(place).clone(*member.op, copies);
  copy->walk([&](Operation* op) {
    for (Value result : op->getResults())
      setRows(result, band.end - band.begin);
  });
  Builder g(copy);
  for (const Chain::Read& read : member.reads) {
    int64_t wanted = read.firstFor(band.begin), first = std::max<int64_t>(wanted, 0);
    Held from = read.source < 0 ? Held{read.use->get()} : held[read.source];
    Operation* user = copies.lookup(read.use->getOwner());
    user->setOperand(read.use->getOperandNumber(),
                     from.between(g, first, std::min(read.endFor(band.end), read.rows)));
    if (!isa<ConvOp, PoolOp, PadOp>(user))
      continue;
    Shape before = user->getAttrOfType<SizesAttr>("before").getValue();
    before[isa<PadOp>(user) ? kRowAxis : 0] = first - wanted;
    user->setAttr("before", SizesAttr::get(user->getContext(), before));
    setWholeRows(user, member.rows);
  }
  std::optional<int64_t> origin = originOf(member.op);
  std::optional<int64_t> part = origin ? originOfRows(*origin, band.begin, band.end) : std::nullopt;
  part ? setOrigin(copy, *part) : forgetOrigin(copy);
  return copy->getResult(0);
}

/// The choice of layouts would copy rows into the whole only at the end, and keep them all till
/// then.
Value copiedNow(Value rows, Operation* place) {
  mlir::OpBuilder builder(place);
  auto layer = LayerOp::create(builder, rows.getLoc(), rows.getType());
  builder.createBlock(&layer.getRegion());
  YieldOp::create(builder, rows.getLoc(), rows);
  return layer;
}

/// Moves below `last` the views of members that stand among them and are read from outside.
void sinkOtherViews(const std::vector<Chain::Member>& members, Operation* last) {
  llvm::DenseSet<Operation*> own, sunk;
  for (const Chain::Member& member : members)
    own.insert(member.op);
  Operation* after = last;
  Operation* first = llvm::min_element(members, [](const auto& a, const auto& b) {
                       return a.op->isBeforeInBlock(b.op);
                     })->op;
  for (Operation *op = first, *next = nullptr; op != last; op = next) {
    next = op->getNextNode();
    if (own.contains(op) || llvm::none_of(op->getOperands(), [&](Value x) {
          return own.contains(x.getDefiningOp()) || sunk.contains(x.getDefiningOp());
        }))
      continue;
    sunk.insert(op);
    op->moveAfter(std::exchange(after, op));
  }
}

} // namespace

void Chain::rewrite(const std::vector<Band>& bands) const {
  Operation* last = members.back().op;
  sinkOtherViews(members, last);
  std::vector<Held> held(members.size());
  std::vector<Values> parts(members.size());
  Builder g(last);
  for (const Band& band : bands) {
    const Member& member = members[band.member];
    Value rows = makeBand(member, band, held, last);
    if (member.escapes)
      parts[band.member].push_back(
          member.isRead || endsInOutput(member.op->getResult(0)) ? copiedNow(rows, last) : rows);
    if (band.kept < band.begin) {
      g.setNodeName(nodeNameOf(member.op));
      rows = g.concat({held[band.member].between(g, band.kept, band.begin), rows}, kRowAxis);
    }
    held[band.member] = {rows, band.kept};
  }
  for (auto [member, own] : llvm::zip(members, parts))
    if (member.escapes)
      member.op->getResult(0).replaceAllUsesWith(g.concat(own, kRowAxis));
  for (const Member& member : llvm::reverse(members))
    member.op->erase();
}

} // namespace wherry::graph
