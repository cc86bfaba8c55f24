// wherry_run: calls the kernels in order, and is the model's control flow. Each body of a branch or
// a loop is a function of its own.
#include "base/error.h"
#include "compiler/kernels/entry/entry_function.h"
#include "compiler/memory/state.h"

#include <wherry/abi.h>

namespace wherry {

using namespace graph;
using mlir::func::FuncOp;

namespace {

namespace LLVM = mlir::LLVM;

/// LLVM's time grows faster than a function's size, so a long model runs as several functions.
constexpr size_t kStepsPerFunction = 128;

constexpr const char* kTooLarge = "a tensor whose size depends on the data would not fit in memory";

/// (call, layer, data, bytes) -> status
FuncOp emitAfterLayer(const Entry& entry) {
  EntryFunction k(entry, "after_layer");
  Value layer = k.addArgument(k.wordType()), data = k.addArgument(k.pointerType()),
        bytes = k.addArgument(k.wordType());
  k.returnIf(!k.isNull(k.loadPointer(k.field(CallField::Error), DType::U8)),
             [&] { return k.status(WHERRY_CALL_BAD_VALUE); });
  Pointer observer = k.loadPointer(k.field(CallField::AfterLayer), DType::U8);
  k.returnIf(k.isNull(observer), [&] { return k.status(WHERRY_CALL_OK); });
  Value context = k.loadPointer(k.field(CallField::Context), DType::U8).address();
  auto type = LLVM::LLVMFunctionType::get(
      k.builder().getI32Type(), {k.pointerType(), k.wordType(), k.pointerType(), k.wordType()});
  auto call = LLVM::CallOp::create(
      k.builder(), type, mlir::ValueRange{observer.address(), context, layer, data, bytes});
  Vector answer(k, call.getResult(), DType::I32);
  return k.finish(select(k.isOk(answer), answer, k.status(WHERRY_CALL_STOPPED)).value());
}

/// (call, pocket, bytes, keep) -> status. Makes a pocket hold `bytes` and, unless `keep` is 0, what
/// it held. Pockets at least double, so the pieces that they leave behind are less than they hold.
FuncOp emitReserve(const Entry& entry) {
  EntryFunction k(entry, "reserve");
  Pointer pocket = k.pocket({k, k.addArgument(k.wordType())}), end = k.ledger(entry.pocketsWord);
  Index bytes(k, k.addArgument(k.wordType())), keep(k, k.addArgument(k.wordType()));
  Index held = k.read(pocket + 1), start = k.read(end);
  k.returnIf(!(held < bytes), [&] { return k.status(WHERRY_CALL_OK); });
  k.refuseIf(std::min(k.memoryLimit() / 2, kMaxTensorBytes) < bytes, kTooLarge,
             WHERRY_CALL_BAD_VALUE);
  Index size = k.roundedUp(max(bytes, held * 2));
  k.refuseIf(k.memoryLimit() * 2 - size < start, kTooLarge, WHERRY_CALL_BAD_VALUE);
  k.returnIf(k.read(k.field(CallField::ArenaBytes)) < start + size, [&] {
    k.write(k.field(CallField::ArenaBytes), start + size);
    return k.status(WHERRY_CALL_NEEDS_ARENA);
  });
  int lanes = std::clamp(entry.processor.vectorBytes, 4, WHERRY_ARENA_ALIGN) / 4;
  Pointer from = (k.arena() + k.read(pocket)).as(DType::U32),
          to = (k.arena() + start).as(DType::U32);
  k.write(pocket, start);
  k.write(pocket + 1, size);
  k.write(end, start + size);
  // A GPU is waited for only if there is something to keep.
  k.returnIf(equal(held * keep, 0), [&] { return k.status(WHERRY_CALL_OK); });
  emitFetch(k, from, held);
  k.loop(0, held / 4, lanes, [&](Index at) { (to + at).store((from + at).load(lanes)); });
  emitPublish(k, to, held);
  return k.finishOk();
}

class Sequencer {
public:
  explicit Sequencer(const Entry& entry)
      : entry_(entry), afterLayer_(emitAfterLayer(entry)),
        reserve_(entry.pockets > 0 ? emitReserve(entry) : nullptr) {
    for (auto [number, step] : llvm::enumerate(entry.steps)) {
      numberOf_[step.layer] = number;
      if (Place place = placeOf(step.layer->getResult(0)); place.storage == Storage::Arena)
        ++writers_[place.buffer];
    }
  }

  /// Runs the graph. If that fails, it takes back each scatter into a state that it has begun.
  void emitGraph(EntryFunction& k, mlir::Block& block) {
    llvm::DenseMap<Operation*, const Step*> undoOf;
    for (const Step& step : entry_.steps)
      if (LayerOp undone = undoneBy(step.layer))
        undoOf[undone] = &step;
    std::vector<Operation*> actions = actionsOf(block);
    if (undoOf.empty())
      return emitActions(k, actions);

    std::vector<const Step*> undos;
    FuncOp attempt = emitFunction([&](EntryFunction& part) {
      part.write(part.ledger(entry_.scattersWord), 0);
      for (ArrayRef<Operation*> rest = actions; !rest.empty();) {
        size_t count = 1;
        while (count < rest.size() && !undoOf.contains(rest[count]))
          ++count;
        if (const Step* undo = undoOf.lookup(rest.front())) {
          undos.push_back(undo);
          part.write(part.ledger(entry_.scattersWord), std::ssize(undos));
        }
        part.returnUnlessOk(part.invoke(emitFunction(
            [&](EntryFunction& stretch) { emitActions(stretch, rest.take_front(count)); })));
        rest = rest.drop_front(count);
      }
      // A GPU tells of a bad index only when it is waited for.
      emitFetch(part, part.arena(), 0);
    });
    FuncOp undo = emitUndo(undos);
    Vector code = k.invoke(attempt);
    k.when(!k.isOk(code), [&] { k.invoke(undo); });
    k.returnUnlessOk(code);
  }

private:
  /// `undos` are in the order of their scatters. It needs nothing of the run but its arena.
  FuncOp emitUndo(ArrayRef<const Step*> undos) {
    EntryFunction k(entry_, WHERRY_UNDO_SYMBOL);
    Index begun = k.read(k.ledger(entry_.scattersWord));
    for (int64_t number = std::ssize(undos) - 1; number >= 0; --number) {
      FuncOp function = emitFunction([&](EntryFunction& part) {
        emitFailure(part);
        runStep(part, *undos[number], numberOf_[undoneBy(undos[number]->layer)]);
      });
      k.when(number < begun, [&] { k.invoke(function); });
    }
    FuncOp function = k.finishOk();
    function.setPublic();
    return function;
  }

  std::vector<Operation*> actionsOf(mlir::Block& block) const {
    std::vector<Operation*> actions;
    for (Operation& op : block) {
      auto require = dyn_cast<RequireOp>(op);
      if (require ? !isCheckedInPlan(require)
                  : (numberOf_.contains(&op) && !undoneBy(&op)) || isControlFlow(&op) ||
                        isa<MeasureOp, PassOp, mlir::func::ReturnOp>(op))
        actions.push_back(&op);
    }
    return actions;
  }

  FuncOp emitFunction(function_ref<void(EntryFunction&)> body) {
    EntryFunction k(entry_, format("steps{}", functions_++));
    body(k);
    return k.finishOk();
  }

  FuncOp emitBody(mlir::Region& region) {
    return emitFunction([&](EntryFunction& k) { emitActions(k, actionsOf(region.front())); });
  }

  void emitActions(EntryFunction& k, ArrayRef<Operation*> actions) {
    if (actions.size() <= kStepsPerFunction) {
      for (Operation* op : actions)
        llvm::TypeSwitch<Operation*>(op)
            .Case<LayerOp, RequireOp, MeasureOp, IfOp, LoopOp, PassOp, mlir::func::ReturnOp>(
                [&](auto action) { emit(k, action); });
      return;
    }
    size_t each = kStepsPerFunction;
    while (actions.size() > each * kStepsPerFunction)
      each *= kStepsPerFunction;
    for (size_t first = 0; first < actions.size(); first += each)
      k.returnUnlessOk(k.invoke(emitFunction([&](EntryFunction& part) {
        emitActions(part, actions.drop_front(first).take_front(each));
      })));
  }

  Pointer pointerTo(EntryFunction& k, Value x) const {
    return k.resolve(addressOf(x, entry_.weights)).as(dtypeOf(x));
  }

  static Index checked(EntryFunction& k, const Size& size) {
    auto [value, overflows] = k.checkedSizeHere(size);
    k.refuseIf(overflows, kTooLarge, WHERRY_CALL_BAD_VALUE);
    return value;
  }

  void reserve(EntryFunction& k, int64_t pocket, Index bytes, bool keep) const {
    k.returnUnlessOk(
        k.invoke(reserve_, {Index(pocket).value(k), bytes.value(k), Index(keep).value(k)}));
  }

  Pointer scratchFor(EntryFunction& k, const Step& step) const {
    if (plannedBytes(step.scratchBytes))
      return k.arena() + k.offsetOfBuffer(entry_.arena.slots.size());
    Index bytes = checked(k, step.scratchBytes);
    k.refuseIf(k.memoryLimit() / 256 < bytes, kTooLarge, WHERRY_CALL_BAD_VALUE);
    reserve(k, entry_.pockets - 1, bytes * k.threads(), /*keep=*/false);
    return k.arena() + k.read(k.pocket(entry_.pockets - 1));
  }

  void runStep(EntryFunction& k, const Step& step, int64_t number) {
    LayerOp layer = step.layer;
    if (step.launch && !plannedBytes(step.launch->scratchBytes))
      reserve(k, entry_.pockets - 1, checked(k, step.launch->scratchBytes), /*keep=*/false);
    if (step.launch)
      return emitLaunch(k, *step.launch, number, nodeNameOf(layer));
    llvm::SmallVector<Value> arguments{k.call()};
    if (step.scratchBytes != 0) {
      Pointer scratch = scratchFor(k, step);
      // Launches use the same bytes, over which the CPU's cache must not write these later.
      emitFetch(k, k.arena(), 0);
      arguments.push_back(scratch.address());
    }
    for (const Address& address : step.arguments)
      arguments.push_back(k.resolve(address).address());
    if (!entry_.gpuProgram) {
      mlir::func::CallOp::create(k.builder(), step.kernel, arguments);
      return;
    }
    for (Value input : layer.getInputs())
      emitFetch(k, input);
    // What other layers have written between this one's elements is published with them.
    Pointer result = pointerTo(k, layer);
    Size bytes = bytesSpanned(layer);
    emitFetch(k, result,
              bytes == countOf(layer) * byteWidth(dtypeOf(layer)) ? 0 : k.sizeHere(bytes));
    mlir::func::CallOp::create(k.builder(), step.kernel, arguments);
    emitPublish(k, result, k.sizeHere(bytes), number);
  }

  Condition holds(EntryFunction& k, Value condition) const {
    return pointerTo(k, condition).load().toCondition();
  }

  void emit(EntryFunction& k, LayerOp layer) {
    const Step& step = entry_.steps[numberOf_[layer]];
    Address result = addressOf(layer, entry_.weights);
    Size bytes = bytesSpanned(layer);
    if (result.storage == Storage::Arena && entry_.arena.slots[result.buffer].pocket)
      reserve(k, *entry_.arena.slots[result.buffer].pocket, checked(k, result.bytes + bytes),
              /*keep=*/result.bytes != 0 || writers_[result.buffer] > 1);
    runStep(k, step, numberOf_[layer]);
    k.returnUnlessOk(
        k.invoke(afterLayer_, {Index(numberOf_[layer]).value(k), k.resolve(result).address(),
                               k.sizeHere(bytes).value(k)}));
  }

  static void emit(EntryFunction& k, RequireOp require) {
    for (const Size& value : require.getValues()) {
      auto [margin, overflows] = k.checkedSizeHere(value);
      k.refuseIf(overflows | (margin < 0), require.getMessage().str(), WHERRY_CALL_BAD_VALUE);
    }
  }

  void emit(EntryFunction& k, MeasureOp measure) const {
    Value x = measure.getInput();
    Shape symbols = measure.getDefines(), strides = placeOf(x).strides;
    // A GPU is not waited for just to give a long size a name.
    auto layer = x.getDefiningOp<LayerOp>();
    auto known = layer && entry_.gpuProgram
                     ? layer.getBody()->getTerminator()->getOperand(0).getDefiningOp<SizesOp>()
                     : nullptr;
    if (!known)
      emitFetch(k, x);
    for (auto [at, symbol] : llvm::enumerate(symbols)) {
      Size offset;
      for (auto [index, stride] : llvm::zip(unflatten(k, shapeOf(x), at), strides))
        offset += stride * index.constant();
      Vector value = known ? Vector::of(k, DType::I64, k.sizeHere(known.getValues()[at]))
                           : (pointerTo(k, x) + k.sizeHere(offset)).load();
      value = atLeast(value, value.likeInteger(symbol.range().low));
      k.write(k.lateSymbol(*symbol.asSymbol()),
              atMost(value, value.likeInteger(symbol.range().high)).toIndex());
    }
  }

  /// All values are worked out before any symbol changes.
  static void assign(EntryFunction& k, Operation* op, mlir::ValueRange passed) {
    std::vector<Assignment> assignments = assignmentsOf(op, passed);
    std::vector<Index> values;
    for (const auto& [symbol, size, ofStack] : assignments) {
      values.push_back(checked(k, size));
      k.refuseIf(symbol.range().high < values.back(), kTooLarge, WHERRY_CALL_BAD_VALUE);
      if (ofStack)
        k.refuseIf((0 < k.sizeHere(cast<LoopOp>(op).getRound())) &
                       !equal(values.back(), k.sizeHere(symbol)),
                   format("node {}: {}", quote(nodeNameOf(op)), kSliceChanged),
                   WHERRY_CALL_BAD_VALUE);
    }
    for (auto [assignment, value] : llvm::zip(assignments, values))
      k.write(k.lateSymbol(*assignment.symbol.asSymbol()), value);
  }

  void emit(EntryFunction& k, IfOp branch) {
    emitFetch(k, branch.getCondition());
    Condition taken = holds(k, branch.getCondition());
    Vectors code{k.status(WHERRY_CALL_OK)};
    code = k.choose(taken, [&] { return Vectors{k.invoke(emitBody(branch.getWhenTrue()))}; }, code);
    code =
        k.choose(!taken, [&] { return Vectors{k.invoke(emitBody(branch.getWhenFalse()))}; }, code);
    k.returnUnlessOk(code[0]);
  }

  void emit(EntryFunction& k, LoopOp loop) {
    for (const Size& symbol : loop.getDefines())
      k.write(k.lateSymbol(*symbol.asSymbol()), 0);
    assign(k, loop, loop.getInitial());
    Index trips = checked(k, loop.getTrips()[0]);
    if (loop.getConditional())
      emitFetch(k, loop.getResult(0));
    auto more = [&](const Vectors& code) {
      Condition wanted = loop.getConditional() ? holds(k, loop.getResult(0)) : true;
      return k.isOk(code[0]) & wanted & (k.sizeHere(loop.getRound()) < trips);
    };
    auto round = [&](const Vectors&) { return Vectors{k.invoke(emitBody(loop.getRegion()))}; };
    k.returnUnlessOk(k.repeat({k.status(WHERRY_CALL_OK)}, more, round)[0]);
  }

  static void emit(EntryFunction& k, PassOp pass) {
    assign(k, pass->getParentOp(), pass.getValues());
    auto loop = dyn_cast<LoopOp>(pass->getParentOp());
    if (loop)
      k.write(k.lateSymbol(*loop.getRound().asSymbol()), k.sizeHere(loop.getRound() + 1));
    if (loop && loop.getConditional())
      emitFetch(k, loop.getResult(0));
  }

  void emit(EntryFunction& k, mlir::func::ReturnOp end) const {
    int64_t slot = 0;
    for (auto [number, output] : llvm::enumerate(end.getOperands())) {
      for (const Size& size : shapeOf(output)) {
        if (size.isLate())
          k.write(k.loadPointer(k.field(CallField::OutputDims), DType::I64) + slot,
                  checked(k, size));
        ++slot;
      }
      Pointer address = k.loadPointer(k.field(CallField::Outputs), k.wordDType()) + number;
      if (isLate(shapeOf(output)))
        k.storePointer(address, pointerTo(k, output));
      else if (isCopiedLast(entry_.graph, number) && countOf(output) != 0)
        LLVM::MemcpyOp::create(k.builder(), k.loadPointer(address, DType::U8).address(),
                               pointerTo(k, output).address(),
                               k.sizeHere(bytesSpanned(output)).value(k), /*isVolatile=*/false);
    }
  }

  const Entry& entry_;
  FuncOp afterLayer_, reserve_;
  llvm::DenseMap<Operation*, int64_t> numberOf_;
  llvm::DenseMap<int64_t, int> writers_; ///< How many layers write each arena buffer.
  int functions_ = 0;
};

} // namespace

void emitRun(const Entry& entry) {
  EntryFunction k(entry, WHERRY_RUN_SYMBOL);
  k.write(k.field(CallField::Error), 0);
  // On shorter registers the code would not trap: it would give wrong answers.
  if (auto areShort = instructionSetOf(entry.processor).vectorsAreShort)
    k.refuseIf(areShort(k), "the CPU's vector registers are too short for this code",
               WHERRY_CALL_DEVICE_FAILED);
  if (!entry.arena.bytes) {
    std::vector<Index> offsets = k.layOutArena();
    for (int64_t buffer : join(entry.arena.order, {int64_t(entry.arena.slots.size())}))
      k.write(k.ledger(entry.offsetsWord + buffer), offsets[buffer]);
  }
  if (entry.pockets > 0) {
    Index end =
        k.offsetOfBuffer(entry.arena.slots.size()) + k.threads() * k.size(entry.scratchBytes);
    k.write(k.ledger(entry.pocketsWord), k.roundedUp(end + k.size(entry.gpuScratchBytes)));
    k.loop(2 * entry.pockets, [&](Index word) { k.write(k.pocket(0) + word, 0); });
  }
  Graph graph = entry.graph;
  auto addressIn = [&](CallField list, int64_t number) {
    return k.read(k.loadPointer(k.field(list), k.wordDType()) + number);
  };
  for (unsigned output = 0; output < graph.getNumResults(); ++output)
    if (std::optional<unsigned> input = inputUpdatedBy(graph, output))
      k.refuseIf(
          !equal(addressIn(CallField::Inputs, *input), addressIn(CallField::Outputs, output)),
          "a state that is updated in place needs one address for both its ends",
          WHERRY_CALL_BAD_VALUE);
  Sequencer(entry).emitGraph(k, graph.front());
  k.finishOk().setPublic();
}

} // namespace wherry
