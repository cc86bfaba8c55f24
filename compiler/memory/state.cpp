#include "compiler/memory/state.h"

#include "compiler/memory/place.h"

namespace wherry::graph {
namespace {

/// Of an argument or a result, its outermost axis.
constexpr const char* kRows = "graph.rows";
/// Of a result that is state, the argument whose address it may have, or -1; and whether it does.
constexpr const char *kFollows = "graph.follows", *kInPlace = "graph.in_place";
/// Of a graph.
constexpr const char* kSharesAll = "graph.shares_states";
/// Of an operation.
constexpr const char *kWrites = "writes_state", *kUndoes = "undoes", *kOverwritten = "overwritten";

Value outputOf(Graph graph, unsigned number) {
  return graph.front().getTerminator()->getOperand(number);
}

Axes orderOf(Value value, mlir::IntegerAttr outermost) {
  Axes first = outermost ? Axes{outermost.getInt()} : Axes();
  return join(first, otherAxes(first, rankOf(value)));
}

/// The operation itself, or its anchor.
ScatterOp scatterIn(Operation* op) {
  auto layer = llvm::dyn_cast_if_present<LayerOp>(op);
  return llvm::dyn_cast_if_present<ScatterOp>(layer ? layer.getAnchor() : op);
}

/// A next value that is the last with some rows added, and some elements replaced.
struct Update {
  static std::optional<Update> of(Value input, Value output) {
    Update update;
    for (Value x = output; x != input;) {
      Operation* op = x.getDefiningOp();
      ScatterOp scatter = scatterIn(op);
      if (auto concat = llvm::dyn_cast_if_present<ConcatOp>(op)) {
        if (!update.lastAppend)
          update.lastAppend = concat;
        if (concat.getAxis() != update.lastAppend.getAxis() ||
            isLate(shapeOf(x)) != isLate(shapeOf(output)))
          return std::nullopt;
      } else if (scatter
                     ? scatter != op && !llvm::isa<YieldOp>(scatter->getNextNode())
                     : update.lastAppend || !llvm::isa_and_present<ReshapeOp, TransposeOp>(op)) {
        return std::nullopt;
      }
      update.steps.insert(update.steps.begin(), op);
      x = scatter ? scatter.getInput() : op->getOperand(0);
    }
    return update;
  }

  /// Appends along one axis, scatters, and after the last append the views around those.
  llvm::SmallVector<Operation*> steps;
  ConcatOp lastAppend;
};

/// Moves an operation to just before the first that reads it.
void sink(Operation* op) {
  mlir::Block* block = op->getBlock();
  Operation* first = block->getTerminator();
  for (Operation* user : op->getUsers())
    if (Operation* outer = block->findAncestorOpInBlock(*user); outer->isBeforeInBlock(first))
      first = outer;
  op->moveBefore(first);
}

/// Whether all that reads `old`, through views and appends too, is done before `layer` overwrites
/// it.
bool isLastReadBy(Value old, const Update& update, Operation* layer) {
  for (llvm::SmallVector<Value> open{old}; !open.empty();) {
    for (mlir::OpOperand& use : open.pop_back_val().getUses()) {
      Operation* user = use.getOwner();
      bool appends = isa<ConcatOp>(user) && llvm::is_contained(update.steps, user);
      if (isView(user) || (appends && use.getOperandNumber() == 0))
        open.push_back(user->getResult(0));
      else if (&use != &scatterIn(layer)->getOpOperand(0) &&
               !layer->getBlock()->findAncestorOpInBlock(*user)->isBeforeInBlock(layer))
        return false;
    }
  }
  return true;
}

/// Whether an update leaves each element where it was, and nobody misses what it overwrites.
bool canBeInPlace(Graph graph, unsigned input, unsigned output, Update update) {
  Axes order = orderOfOutput(graph, output);
  Value result = outputOf(graph, output), old = graph.getArgument(input);
  if (update.lastAppend &&
      (!graph.getResultAttr(output, kRows) || update.lastAppend.getAxis() != order.front()))
    return false;
  if (shapeOf(result) != shapeOf(update.lastAppend ? update.lastAppend.getResult() : old))
    return false;
  std::optional<Place> place =
      densePlace(Storage::Output, output, shapeOf(result), orderOfInput(graph, input));
  for (Operation* step : update.steps) {
    if (isa<ConcatOp>(step))
      continue;
    ScatterOp scatter = scatterIn(step);
    if (!scatter) {
      if (place = viewed(*place, step); !place)
        return false;
      continue;
    }
    if (isLate(shapeOf(scatter.getIndices())) || !isLastReadBy(old, update, step))
      return false;
    old = step->getResult(0);
  }
  return place == densePlace(Storage::Output, output, shapeOf(result), order);
}

template <typename Op, typename... Arguments>
LayerOp makeLayer(Operation* before, mlir::Location location, mlir::Type type,
                  Arguments... arguments) {
  mlir::OpBuilder builder(before);
  auto layer = LayerOp::create(builder, location, type);
  builder.createBlock(&layer.getRegion());
  YieldOp::create(builder, location, Op::create(builder, location, type, arguments...));
  return layer;
}

void addUndo(Operation* layer) {
  ScatterOp scatter = scatterIn(layer);
  Shape shape = shapeOf(scatter);
  shape[scatter.getAxis()] = sizeOf(scatter.getIndices(), scatter.getAxis());
  Value saved = makeLayer<GatherOp>(layer, layer->getLoc(),
                                    tensorType(layer->getContext(), dtypeOf(scatter), shape),
                                    scatter.getInput(), scatter.getIndices(), scatter.getAxis());
  LayerOp undo = makeLayer<ScatterOp>(layer->getBlock()->getTerminator(), layer->getLoc(),
                                      scatter.getType(), Value(layer->getResult(0)),
                                      scatter.getIndices(), saved, scatter.getAxis(), FnAttr());
  undo->setAttr(kWrites, layer->getAttr(kWrites));
  undo->setAttr(kUndoes, mlir::UnitAttr::get(layer->getContext()));
}

} // namespace

std::optional<int64_t> growingAxisOf(Graph graph, const StateInfo& state) {
  if (!state.input || !state.output)
    return std::nullopt;
  Value input = graph.getArgument(*state.input), output = outputOf(graph, *state.output);
  std::optional<int64_t> axis;
  if (std::optional<Update> update = Update::of(input, output);
      update && update->lastAppend && shapeOf(update->lastAppend) == shapeOf(output))
    axis = update->lastAppend.getAxis();
  // Attention may convert or pad its cache before it scatters the new rows into it.
  else if (auto scatter = output.getDefiningOp<ScatterOp>();
           scatter && sizeOf(output, scatter.getAxis()) != sizeOf(input, scatter.getAxis()))
    axis = scatter.getAxis();
  return axis && !sizeOf(input, *axis).isConstant() ? axis : std::nullopt;
}

void declareState(Graph graph, const StateInfo& state, bool mayShare) {
  mlir::Builder builder(graph);
  if (state.byRows && state.input)
    graph.setArgAttr(*state.input, kRows, builder.getI64IntegerAttr(state.axis.value()));
  if (state.byRows && state.output)
    graph.setResultAttr(*state.output, kRows, builder.getI64IntegerAttr(state.axis.value()));
  if (state.output)
    graph.setResultAttr(*state.output, kFollows,
                        builder.getI64IntegerAttr(mayShare && state.input ? *state.input : -1));
}

void shareAllStates(Graph graph, std::vector<StateInfo>& states) {
  graph->setAttr(kSharesAll, mlir::UnitAttr::get(graph.getContext()));
  std::set<size_t> taken;
  for (StateInfo& state : states) {
    if (!state.output || taken.insert(*state.output).second)
      continue;
    unsigned first = *std::exchange(state.output, graph.getNumResults());
    Value x = outputOf(graph, first);
    graph.front().getTerminator()->insertOperands(*state.output, x);
    (void)graph.insertResult(*state.output, x.getType(), graph.getResultAttrDict(first));
  }
}

bool hasStates(Graph graph) {
  return llvm::any_of(axesBetween(0, graph.getNumResults()),
                      [&](int64_t output) { return bool(graph.getResultAttr(output, kFollows)); });
}

Axes orderOfInput(Graph graph, unsigned number) {
  return orderOf(graph.getArgument(number),
                 graph.getArgAttrOfType<mlir::IntegerAttr>(number, kRows));
}

Axes orderOfOutput(Graph graph, unsigned number) {
  return orderOf(outputOf(graph, number),
                 graph.getResultAttrOfType<mlir::IntegerAttr>(number, kRows));
}

void updateInPlace(Graph graph) {
  mlir::Builder builder(graph);
  Axes outputs = axesBetween(0, graph.getNumResults());
  // The caller may fail to take a state whose size depends on data, when it is too late to undo.
  bool mayOverwrite = true;
  for (int64_t output : outputs)
    mayOverwrite &=
        !graph.getResultAttr(output, kFollows) || !isLate(shapeOf(outputOf(graph, output)));
  // A scatter may read another state, so all take their final places before any is judged.
  std::vector<std::tuple<unsigned, unsigned, Update>> updates;
  for (int64_t output : outputs) {
    auto input = graph.getResultAttrOfType<mlir::IntegerAttr>(output, kFollows);
    if (!input || input.getInt() < 0 || isLate(shapeOf(outputOf(graph, output))))
      continue;
    std::optional<Update> update =
        Update::of(graph.getArgument(input.getInt()), outputOf(graph, output));
    if (!update ||
        (llvm::any_of(update->steps, llvm::IsaPred<LayerOp>) ? !mayOverwrite : !update->lastAppend))
      continue;
    llvm::for_each(llvm::reverse(ArrayRef(update->steps).drop_while(llvm::IsaPred<ConcatOp>)),
                   sink);
    updates.emplace_back(input.getInt(), output, *update);
  }
  for (auto& [input, output, update] : updates) {
    if (!canBeInPlace(graph, input, output, update))
      continue;
    graph.setResultAttr(output, kInPlace, builder.getUnitAttr());
    for (auto [number, step] : llvm::enumerate(update.steps)) {
      if (isView(step))
        continue;
      step->setAttr(kWrites, builder.getI64IntegerAttr(output));
      if (isa<LayerOp>(step))
        addUndo(step);
      else if (llvm::any_of(llvm::drop_begin(update.steps, number), llvm::IsaPred<LayerOp>))
        step->setAttr(kOverwritten, builder.getUnitAttr());
    }
  }
}

std::optional<unsigned> inputUpdatedBy(Graph graph, unsigned output) {
  if (!graph.getResultAttr(output, kInPlace))
    return std::nullopt;
  return graph.getResultAttrOfType<mlir::IntegerAttr>(output, kFollows).getInt();
}

bool isCopiedLast(Graph graph, unsigned output) {
  return graph->hasAttr(kSharesAll) && graph.getResultAttr(output, kFollows) &&
         !inputUpdatedBy(graph, output);
}

std::optional<unsigned> stateWrittenBy(Operation* op) {
  auto output = op->getAttrOfType<mlir::IntegerAttr>(kWrites);
  return output ? std::optional<unsigned>(output.getInt()) : std::nullopt;
}

bool isOverwritten(ConcatOp append) { return append->hasAttr(kOverwritten); }

LayerOp undoneBy(Operation* op) {
  return op->hasAttr(kUndoes) ? scatterIn(op).getInput().getDefiningOp<LayerOp>() : nullptr;
}

} // namespace wherry::graph
