// The arena holds the tensors, then each thread's scratch memory. Where its layout depends on the
// inputs' sizes, it starts with a table of offsets that wherry_run fills before the first layer.
#include "compiler/kernels/entry.h"

#include "base/error.h"
#include "compiler/graph/summary.h"

#include <mlir/Dialect/ControlFlow/IR/ControlFlowOps.h>

namespace wherry {

using namespace graph;
using mlir::func::FuncOp;

namespace {

namespace LLVM = mlir::LLVM;

/// LLVM's time grows faster than a function's size, so a long model runs as several functions.
constexpr size_t kStepsPerFunction = 128;

/// A function that returns a status, and can do so early.
class StatusFunction : public Emitter {
public:
  StatusFunction(const Entry& entry, llvm::StringRef name)
      : Emitter(entry.module, name, entry.processor, entry.symbols), entry_(entry) {}

  Value status(int value) { return Vector::constant(*this, DType::I32, 1, value).value(); }

  void returnIf(Condition condition, function_ref<Value()> result) {
    if (condition.known() == false)
      return;
    mlir::Region* body = builder().getBlock()->getParent();
    mlir::Block *leave = &body->emplaceBlock(), *stay = &body->emplaceBlock();
    mlir::cf::CondBranchOp::create(builder(), condition.value(*this), leave, stay);
    builder().setInsertionPointToEnd(leave);
    mlir::func::ReturnOp::create(builder(), result());
    builder().setInsertionPointToEnd(stay);
  }

  void returnUnlessOk(Value result) {
    Vector code(*this, result, DType::I32);
    returnIf(!equal(code, code.like(WHERRY_CALL_OK)).toCondition(), [&] { return result; });
  }

  void refuseIf(Condition condition, const std::string& problem) {
    if (condition.known() == false)
      return;
    returnIf(condition, [&] {
      storePointer(field(CallField::Error), weights() + entry_.weights.add(problem));
      return status(WHERRY_CALL_BAD_SHAPE);
    });
  }

  Pointer weights() {
    return {*this, LLVM::AddressOfOp::create(builder(), pointerType(), kWeightsSymbol), DType::U8};
  }
  Pointer arena() { return loadPointer(field(CallField::Arena), DType::U8); }

  /// The offset of each arena buffer, then the end of the last. None passes `limit`.
  std::vector<Index> layOutArena(int64_t limit) {
    const ArenaPlan& plan = entry_.arena;
    Index start =
        roundUp((plan.slots.size() + 1) * byteWidth(wordDType()), int64_t{WHERRY_ARENA_ALIGN});
    std::vector<Index> offsets(plan.slots.size() + 1, start), ends(plan.slots.size());
    for (int64_t buffer : plan.order) {
      for (int64_t lower : plan.slots[buffer].below)
        offsets[buffer] = max(offsets[buffer], ends[lower]);
      ends[buffer] = min(offsets[buffer] + min(size(plan.slots[buffer].bytes), limit), limit);
      offsets.back() = max(offsets.back(), ends[buffer]);
    }
    offsets.back() = ceilDiv(offsets.back(), WHERRY_ARENA_ALIGN) * WHERRY_ARENA_ALIGN;
    return offsets;
  }

  /// Number `slots.size()` is the scratch memory.
  Pointer arenaBuffer(size_t buffer) {
    const ArenaPlan& plan = entry_.arena;
    if (!plan.bytes)
      return arena() + (arena().as(wordDType()) + buffer).load().toIndex();
    return arena() + (buffer < plan.slots.size() ? plan.slots[buffer].offset : *plan.bytes);
  }

  Value resolve(const Address& address) {
    auto ofCaller = [&](CallField list) {
      return loadPointer(loadPointer(field(list), wordDType()) + address.buffer, DType::U8);
    };
    Pointer start = address.storage == Storage::Weight  ? weights()
                    : address.storage == Storage::Arena ? arenaBuffer(address.buffer)
                    : address.storage == Storage::Input ? ofCaller(CallField::Inputs)
                                                        : ofCaller(CallField::Outputs);
    return (start + size(address.bytes)).address();
  }

private:
  const Entry& entry_;
};

int64_t memoryLimit(const Processor& processor) {
  return int64_t{1} << (processor.pointerBits == 64 ? 40 : 29);
}

void checkInputSizes(StatusFunction& k, const Entry& entry, const ModuleInfo& info) {
  auto dimension = [&](int64_t slot) {
    return (k.loadPointer(k.field(CallField::InputDims), DType::I64) + slot).load();
  };
  std::vector<std::string> names;
  for (const TensorInfo& input : info.inputs) {
    for (auto [axis, size] : llvm::enumerate(input.shape)) {
      int64_t slot = names.size();
      names.push_back(format("axis {} of input {}", axis, quote(input.name)));
      const Size::Atom* symbol = size.asSymbol();
      if (!symbol)
        continue;
      Vector value = dimension(slot);
      if (int64_t first = entry.symbols.at(symbol->name); first != slot)
        k.refuseIf(!equal(value, dimension(first)).toCondition(),
                   format("{} and {} are both {}, so they must have one size", names[first],
                          names[slot], quote(symbol->name)));
      else
        k.refuseIf(((value < value.likeInteger(symbol->range.low)) |
                    (value.likeInteger(symbol->range.high) < value))
                       .toCondition(),
                   format("{} ({}) must be from {} to {}", names[slot], symbol->name,
                          symbol->range.low, symbol->range.high));
    }
  }
}

void emitPlan(const Entry& entry) {
  StatusFunction k(entry, WHERRY_PLAN_SYMBOL);
  Graph graph = entry.graph;
  ModuleInfo info = summarize(graph);
  k.checkSizes();
  checkInputSizes(k, entry, info);
  for (RequireOp require : graph.getOps<RequireOp>())
    for (const Size& value : require.getValues())
      k.refuseIf(k.size(value) < 0, require.getMessage().str());

  int64_t limit = memoryLimit(entry.processor), slot = 0;
  Condition tooLarge = false;
  for (const TensorInfo& output : info.outputs) {
    tooLarge = tooLarge | (limit < k.size(product(output.shape) * byteWidth(output.type)));
    for (const Size& size : output.shape)
      (k.loadPointer(k.field(CallField::OutputDims), DType::I64) + slot++)
          .store(Vector::of(k, DType::I64, k.size(size)));
  }
  Index tensors = entry.arena.bytes ? *entry.arena.bytes : k.layOutArena(limit).back();
  Index scratch = k.size(entry.scratchBytes());
  tooLarge = tooLarge | !(tensors < limit) | (limit / 256 < scratch);
  if (!entry.symbols.empty())
    k.refuseIf(tooLarge | k.sizesOverflowed(),
               "the inputs are so large that the model's tensors would not fit in memory");
  k.field(CallField::ArenaBytes)
      .store(Vector::of(k, k.wordDType(), tensors + k.threads() * scratch));
  k.finish(k.status(WHERRY_CALL_OK)).setPublic();
}

/// (call, layer, data, bytes) -> status
FuncOp emitAfterLayer(const Entry& entry) {
  StatusFunction k(entry, "after_layer");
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
  return k.finish(
      select(equal(answer, answer.like(0)), answer, answer.like(WHERRY_CALL_STOPPED)).value());
}

FuncOp emitSteps(const Entry& entry, size_t first, FuncOp afterLayer) {
  StatusFunction k(entry, format("layers_from_{}", first));
  for (size_t at = first; at < std::min(first + kStepsPerFunction, entry.steps.size()); ++at) {
    const Step& step = entry.steps[at];
    llvm::SmallVector<Value> arguments{k.call()};
    if (step.scratchBytes != 0)
      arguments.push_back(k.arenaBuffer(entry.arena.slots.size()).address());
    for (const Address& address : step.arguments)
      arguments.push_back(k.resolve(address));
    mlir::func::CallOp::create(k.builder(), step.kernel, arguments);
    arguments = {k.call(), Index(at).value(k), k.resolve(step.result),
                 k.size(step.resultBytes).value(k)};
    k.returnUnlessOk(mlir::func::CallOp::create(k.builder(), afterLayer, arguments).getResult(0));
  }
  return k.finish(k.status(WHERRY_CALL_OK));
}

void emitRun(const Entry& entry) {
  StatusFunction k(entry, WHERRY_RUN_SYMBOL);
  k.field(CallField::Error).store(Vector::constant(k, k.wordDType(), 1, 0));
  if (!entry.arena.bytes)
    for (auto [buffer, offset] : llvm::enumerate(k.layOutArena(memoryLimit(entry.processor))))
      (k.arena().as(k.wordDType()) + buffer).store(Vector::of(k, k.wordDType(), offset));
  FuncOp afterLayer = emitAfterLayer(entry);
  for (size_t first = 0; first < entry.steps.size(); first += kStepsPerFunction)
    k.returnUnlessOk(
        mlir::func::CallOp::create(k.builder(), emitSteps(entry, first, afterLayer), k.call())
            .getResult(0));
  k.finish(k.status(WHERRY_CALL_OK)).setPublic();
}

} // namespace

SymbolSlots symbolSlotsOf(Graph graph) {
  SymbolSlots slots;
  int64_t slot = 0;
  for (Value input : graph.getArguments()) {
    for (const Size& size : shapeOf(input)) {
      if (const Size::Atom* symbol = size.asSymbol())
        slots.emplace(symbol->name, slot);
      ++slot;
    }
  }
  return slots;
}

Size Entry::scratchBytes() const {
  int64_t bounded = 0;
  Shape others;
  for (const Step& step : steps) {
    if (std::optional<int64_t> most = upperBound(step.scratchBytes))
      bounded = std::max(bounded, *most);
    else if (!llvm::is_contained(others, step.scratchBytes))
      others.push_back(step.scratchBytes);
  }
  Size most = bounded;
  for (const Size& other : others)
    most = max(most, other);
  return most;
}

void Entry::emit() const {
  emitPlan(*this);
  emitRun(*this);
  mlir::ModuleOp top = module;
  auto builder = mlir::OpBuilder::atBlockBegin(top.getBody());
  auto type = LLVM::LLVMArrayType::get(builder.getI8Type(), weights.bytes());
  LLVM::GlobalOp::create(builder, top.getLoc(), type, /*isConstant=*/true, LLVM::Linkage::External,
                         kWeightsSymbol, /*value=*/nullptr, kWeightsAlign);
}

} // namespace wherry
