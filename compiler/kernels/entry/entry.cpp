#include "compiler/kernels/entry/entry.h"

#include "compiler/kernels/generate.h"
#include "compiler/memory/state.h"

namespace wherry {

using namespace graph;

namespace {

namespace LLVM = mlir::LLVM;

Size plannedScratch(const std::vector<Step>& steps, bool ofGpu) {
  int64_t bounded = 0;
  Shape others;
  for (const Step& step : steps) {
    Size bytes = ofGpu && step.launch ? step.launch->scratchBytes : 0;
    bytes = plannedBytes(ofGpu ? bytes : step.scratchBytes).value_or(0);
    if (std::optional<int64_t> most = upperBound(bytes))
      bounded = std::max(bounded, *most);
    else if (!llvm::is_contained(others, bytes))
      others.push_back(bytes);
  }
  Size most = bounded;
  for (const Size& other : others)
    most = max(most, other);
  return most;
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

bool isCheckedInPlan(RequireOp require) {
  return isa<Graph>(require->getParentOp()) && !isLate(require.getValues());
}

Entry::Entry(mlir::ModuleOp module, Graph graph, const Processor& processor,
             const SymbolSlots& symbols, WeightPool& weights, const ArenaPlan& arena,
             const std::vector<Step>& steps)
    : module(module), graph(graph), processor(processor), symbols(symbols), weights(weights),
      arena(arena), steps(steps), scratchBytes(plannedScratch(steps, /*ofGpu=*/false)),
      gpuScratchBytes(plannedScratch(steps, /*ofGpu=*/true)) {
  pockets = arena.pockets + llvm::any_of(steps, [](const Step& step) {
              return !plannedBytes(step.launch ? step.launch->scratchBytes : step.scratchBytes);
            });
  for (Operation* op : operationsOf(graph))
    for (const Size& symbol : symbolsDefinedBy(op))
      scattersWord = std::max(scattersWord, *symbol.asSymbol()->lateNumber() + 1);
  pocketsWord = scattersWord +
                llvm::any_of(steps, [](const Step& step) { return bool(undoneBy(step.layer)); });
  offsetsWord = pocketsWord + (pockets > 0 ? 1 + 2 * pockets : 0);
  int64_t words = offsetsWord + (arena.bytes ? 0 : arena.slots.size() + 1);
  ledgerBytes = roundUp(words * processor.pointerBits / 8, arenaAlignmentFor(processor));
}

void Entry::emit() const {
  emitPlan(*this);
  emitRun(*this);
  declareWeights();
}

void Entry::declareWeights() const {
  mlir::ModuleOp top = module;
  auto builder = mlir::OpBuilder::atBlockBegin(top.getBody());
  auto type = LLVM::LLVMArrayType::get(builder.getI8Type(), weights.bytes());
  LLVM::GlobalOp::create(builder, top.getLoc(), type, /*isConstant=*/true, LLVM::Linkage::External,
                         kWeightsSymbol, /*value=*/nullptr, kWeightsAlign);
}

} // namespace wherry
