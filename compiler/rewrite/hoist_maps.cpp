// f(view(x), y) becomes view(f(x, inverse view(y))), where nothing else reads x or its view. So
// does a reduction of what maps or a broadcast give, which then need not be stored.
#include "compiler/rewrite/builder/builder.h"
#include "compiler/rewrite/rewrites.h"

namespace wherry::graph {
namespace {

constexpr int kMaxViews = 8;

/// Whether `value` is a chain of reshapes and transposes of something that a map can fuse with.
bool viewsAKernel(Value value) {
  for (int views = 0; views <= kMaxViews; ++views) {
    Operation* op = value.getDefiningOp();
    if (!op || !value.hasOneUse())
      return false;
    if (!isa<ReshapeOp, TransposeOp>(op))
      return views > 0 && !isView(op) && !isControlFlow(op) && !isa<ConstantOp, ConcatOp>(op);
    value = op->getOperand(0);
  }
  return false;
}

/// The shape that `y` must take to broadcast against a reshape's input as it did against its
/// result.
std::optional<Shape> shapeBefore(ReshapeOp reshape, Value y) {
  Shape from = shapeOf(reshape.getInput()), to = shapeOf(reshape), result(from.size(), 1);
  for (const ReshapeGroup& group : reshapeGroups(from, to)) {
    Shape sizes = pick(shapeOf(y), group.to);
    if (product(sizes) == 1 && !group.to.empty())
      continue;
    if (sizes != pick(to, group.to))
      return std::nullopt;
    for (int64_t axis : group.from)
      result[axis] = from[axis];
  }
  return product(result) == countOf(y) ? std::optional(result) : std::nullopt;
}

Value remake(Builder& g, MapOp map, ArrayRef<Value> operands) {
  DType type = dtypeOf(map);
  if (std::optional<ArrayRef<int8_t>> table = map.getTable())
    return g.lookup(operands[0], Tensor::fromBytes(type, {256}, std::as_bytes(std::span(*table))));
  return map.getFn() == Fn::Cast      ? g.convert(operands[0], type)
         : map.getFn() == Fn::Bitcast ? g.bitcast(operands[0], type)
                                      : g.map(map.getFn(), operands);
}

/// Moves `map` above one view of its operand number `at`, and returns it in its new place.
MapOp hoistOnce(MapOp map, size_t at) {
  auto operands = map.getInputs();
  Value x = operands[at];
  if (shapeOf(x) != shapeOf(map) || !viewsAKernel(x))
    return nullptr;
  Operation* view = x.getDefiningOp();
  auto reshape = dyn_cast<ReshapeOp>(view);
  if (reshape && !llvm::all_of(operands, [&](Value y) { return shapeBefore(reshape, y); }))
    return nullptr;

  Builder g(map);
  Axes order = reshape ? Axes() : cast<TransposeOp>(view).getOrder().vec();
  llvm::SmallVector<Value> before;
  for (Value y : operands)
    before.push_back(y == x    ? view->getOperand(0)
                     : reshape ? g.reshape(y, *shapeBefore(reshape, y))
                               : g.transpose(y, inverse(order)));
  Value hoisted = remake(g, map, before);
  replace(map, reshape ? g.reshape(hoisted, shapeOf(map)) : g.transpose(hoisted, order));
  if (view->use_empty())
    view->erase();
  return hoisted.getDefiningOp<MapOp>();
}

/// The axes of a view's input that hold the elements of `axes` of its result and no others.
std::optional<Axes> axesBefore(Operation* view, const Axes& axes) {
  if (auto transpose = dyn_cast<TransposeOp>(view))
    return pick(transpose.getOrder().vec(), axes);
  Axes before;
  auto isFolded = [&](int64_t axis) { return llvm::is_contained(axes, axis); };
  for (const ReshapeGroup& group :
       reshapeGroups(shapeOf(view->getOperand(0)), shapeOf(view->getResult(0)))) {
    if (group.to.empty() || llvm::any_of(group.to, isFolded) != llvm::all_of(group.to, isFolded))
      return std::nullopt;
    if (isFolded(group.to[0]))
      llvm::append_range(before, group.from);
  }
  return before;
}

/// Moves `reduce` above one view, and returns it in its new place.
ReduceOp hoistOnce(ReduceOp reduce) {
  Value x = reduce.getInput(), source = x;
  for (int views = 0; views < kMaxViews && source.hasOneUse() &&
                      llvm::isa_and_present<ReshapeOp, TransposeOp>(source.getDefiningOp());
       ++views)
    source = source.getDefiningOp()->getOperand(0);
  if (source == x || dtypeOf(x) != dtypeOf(reduce) || !source.hasOneUse() ||
      !llvm::isa_and_present<MapOp, BroadcastOp>(source.getDefiningOp()))
    return nullptr;
  Operation* view = x.getDefiningOp();
  std::optional<Axes> axes = axesBefore(view, reduce.getAxes().vec());
  if (!axes || axes->empty())
    return nullptr;
  Builder g(reduce);
  Value hoisted = g.reduce(reduce.getFn(), view->getOperand(0), *axes);
  auto transpose = dyn_cast<TransposeOp>(view);
  replace(reduce, transpose ? g.transpose(hoisted, transpose.getOrder().vec())
                            : g.reshape(hoisted, shapeOf(reduce)));
  view->erase();
  return hoisted.getDefiningOp<ReduceOp>();
}

} // namespace

void hoistMaps(Graph graph) {
  std::vector<Operation*> operations = operationsOf(graph);
  std::erase_if(operations, [](Operation* op) { return !isa<MapOp, ReduceOp>(op); });
  for (Operation* op : operations) {
    auto map = dyn_cast<MapOp>(op);
    if (!map) {
      for (auto reduce = cast<ReduceOp>(op); reduce;)
        reduce = hoistOnce(reduce);
      continue;
    }
    // A map follows one operand only: each move puts a view on the others, which would draw it
    // back.
    MapOp moved;
    size_t at = 0;
    while (at < map.getNumOperands() && !(moved = hoistOnce(map, at)))
      ++at;
    while (moved)
      moved = hoistOnce(moved, at);
  }
  eraseUnused(graph);
}

} // namespace wherry::graph
