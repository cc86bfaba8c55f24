// A GPU stores whole words: a byte or a half on its own takes two atomic operations. These stages
// see to it that a convolution stores four channels at a time.
#include "compiler/gpu/stages.h"
#include "compiler/memory/layout.h"
#include "compiler/rewrite/builder/builder.h"

#include <cstring>

namespace wherry::gpu {

using namespace graph;

namespace {

constexpr int64_t kChannelAxis = 1, kLanes = 4;

bool storesNarrowSums(LayerOp layer) {
  return llvm::isa_and_present<ConvOp, ConvTransposeOp>(layer.getAnchor()) &&
         byteWidth(dtypeOf(layer)) < 4 && countOf(layer) != 0;
}

/// An axis that is `groups` runs, each of which grows from one length to another.
struct Growth {
  int64_t axis, groups, from, to;

  Shape grown(Shape shape) const {
    shape[axis] = groups * to;
    return shape;
  }
  /// With the axis as two.
  Shape inRuns(Shape shape, int64_t length) const {
    shape[axis] = length;
    shape.insert(shape.begin() + axis, groups);
    return shape;
  }
};

/// Each run's last item is repeated, so that a divisor or a shift stays a sensible one.
Tensor grown(const Tensor& tensor, const Growth& growth) {
  Dims dims = tensor.dims();
  int64_t bytes = rowMajorStrides(dims)[growth.axis] * byteWidth(tensor.type());
  dims[growth.axis] = growth.groups * growth.to;
  Tensor result(tensor.type(), dims);
  for (int64_t item = 0; item * bytes < std::ssize(result.bytes()); ++item) {
    int64_t source = item / growth.to * growth.from + std::min(item % growth.to, growth.from - 1);
    std::memcpy(result.data<std::byte>() + item * bytes, tensor.data<std::byte>() + source * bytes,
                bytes);
  }
  return result;
}

/// A tensor that starts with `x` and has the grown shape already, or null.
Value wholeOf(Value x, const Growth& growth) {
  auto slice = x.getDefiningOp<SliceOp>();
  bool found =
      slice && growth.groups == 1 && shapeOf(slice.getInput()) == growth.grown(shapeOf(x)) &&
      slice.getStarts() == Shape(rankOf(x), 0) && slice.getSteps().vec() == Dims(rankOf(x), 1);
  return found ? slice.getInput() : Value();
}

Value inLayer(Value x) {
  Operation* op = x.getDefiningOp();
  if (!llvm::isa_and_present<PadOp>(op))
    return x;
  mlir::OpBuilder builder(op);
  auto layer = LayerOp::create(builder, op->getLoc(), x.getType());
  mlir::Block* body = builder.createBlock(&layer.getRegion());
  op->moveBefore(body, body->end());
  YieldOp::create(builder, op->getLoc(), x);
  return layer;
}

Value grown(Builder& g, Value x, const Growth& growth) {
  if (const Tensor* tensor = constantOf(x))
    return g.constant(grown(*tensor, growth));
  if (Value whole = wholeOf(x, growth))
    return whole;
  Shape shape = shapeOf(x);
  if (growth.groups > 1)
    x = g.reshape(x, growth.inRuns(shape, growth.from));
  Shape before(rankOf(x), 0), after = before;
  after[growth.axis + (growth.groups > 1)] = growth.to - growth.from;
  return g.reshape(inLayer(g.pad(x, g.scalar(dtypeOf(x), 0), before, after)), growth.grown(shape));
}

Value shrunk(Builder& g, Value x, const Growth& growth, const Shape& shape) {
  if (growth.groups == 1)
    return g.slice(x, growth.axis, 0, growth.from);
  Value runs = g.reshape(x, growth.inRuns(shape, growth.to));
  return g.reshape(g.slice(runs, growth.axis + 1, 0, growth.from), shape);
}

void padLayer(LayerOp layer) {
  Operation* anchor = layer.getAnchor();
  if (!llvm::isa_and_present<ConvOp, ConvTransposeOp, PoolOp>(anchor) || countOf(layer) == 0 ||
      !sizeOf(layer, kChannelAxis).isConstant() || countOf(anchor->getOperand(0)) == 0)
    return;
  auto conv = dyn_cast<ConvOp>(anchor);
  bool byChannel = isa<PoolOp>(anchor) || (conv && isDepthwise(conv));
  int64_t channels = sizeOf(layer, kChannelAxis).constant(),
          groups = byChannel ? 1 : anchor->getAttrOfType<mlir::IntegerAttr>("groups").getInt();
  Growth growth{kChannelAxis, groups, channels / groups, roundUp(channels / groups, kLanes)};
  if (growth.from == growth.to)
    return;

  std::vector<std::pair<mlir::OpOperand*, Growth>> operands;
  if (byChannel)
    operands.emplace_back(&anchor->getOpOperand(0), growth);
  if (!isa<PoolOp>(anchor))
    operands.emplace_back(&anchor->getOpOperand(1),
                          Growth{conv ? 0 : 1, conv ? groups : 1, growth.from, growth.to});
  for (MapOp map : layer.getOps<MapOp>())
    for (mlir::OpOperand& use : map->getOpOperands())
      if (use.get().getParentBlock() != layer.getBody() && sizeOf(use.get(), kChannelAxis) != 1)
        operands.emplace_back(&use, growth);

  // Wider types gain too, by loads and stores of vectors, but not enough to pay for a copy.
  bool isFree =
      groups == 1 && channels > kLanes &&
      llvm::all_of(operands,
                   [](const auto& it) {
                     return constantOf(it.first->get()) || wholeOf(it.first->get(), it.second);
                   }) &&
      llvm::all_of(layer->getUsers(), [](Operation* user) {
        return isa<ConvOp, ConvTransposeOp, PoolOp, MapOp, ReduceOp>(user);
      });
  if (!isFree && !storesNarrowSums(layer))
    return;

  Builder before(layer);
  for (auto [use, itsGrowth] : operands)
    use->set(grown(before, use->get(), itsGrowth));
  if (conv && byChannel)
    conv.setGroups(growth.to);
  auto grow = [&](Value x) {
    x.setType(tensorType(x.getContext(), dtypeOf(x), growth.grown(shapeOf(x))));
  };
  Shape shape = shapeOf(layer);
  auto isGrown = [&](Value x) { return sizeOf(x, kChannelAxis) != 1; };
  for (Operation& op : layer.getBody()->without_terminator()) {
    forgetOrigin(&op);
    if (&op == anchor || llvm::any_of(op.getOperands(), isGrown))
      grow(op.getResult(0));
  }
  auto uses = llvm::to_vector(llvm::make_pointer_range(layer->getUses()));
  grow(layer);
  Builder after(layer->getNextNode());
  Value result = shrunk(after, layer, growth, shape);
  for (mlir::OpOperand* use : uses)
    use->set(result);
  if (std::optional<int64_t> origin = originOf(layer))
    setOrigin(result.getDefiningOp(), *origin);
  forgetOrigin(layer);
}

} // namespace

void padChannels(Graph graph) {
  for (LayerOp layer : operationsOf<LayerOp>(graph))
    padLayer(layer);
  eraseUnused(graph);
}

void alignResults(Graph graph) {
  Shape buffers = arenaBuffersOf(graph);
  auto isWhole = [](const Size& size) { return size == 0 || exactDiv(size, kLanes); };
  for (LayerOp layer : operationsOf<LayerOp>(graph)) {
    if (!storesNarrowSums(layer) || !isWhole(sizeOf(layer, kChannelAxis)))
      continue;
    Place place = placeOf(layer);
    Axes others = otherAxes({kChannelAxis}, rankOf(layer));
    if (isWhole(place.offset) && llvm::all_of(pick(place.strides, others), isWhole))
      continue;
    setPlace(layer, allocate(buffers, layer, join(others, {kChannelAxis})));
    LayerOp copy = copyTo(place, layer, layer->getNextNode());
    layer.getResult().replaceAllUsesExcept(copy, copy.getBody()->getTerminator());
  }
  setArenaBuffers(graph, buffers);
}

} // namespace wherry::gpu
