// A function that is compiled as it is written, behind the same two entry points as a graph.
#include "compiler/graph/summary.h"
#include "compiler/handwritten/lower.h"
#include "compiler/import/mlir/buffers.h"
#include "compiler/kernels/entry/entry_function.h"
#include "compiler/kernels/generate.h"
#include "compiler/rewrite/builder/builder.h"

#include <wherry/abi.h>

namespace wherry {

using namespace mlir_import;
using graph::Storage;

namespace {

namespace LLVM = mlir::LLVM;

/// Where a memref's descriptor has the address of its elements.
constexpr int64_t kAlignedPointer = 1;

/// wherry_run: one call of the function.
class Call {
public:
  Call(const Entry& entry, const ImportOptions& options, LLVM::LLVMFuncOp function)
      : entry_(entry), options_(options), function_(function), k_(entry, WHERRY_RUN_SYMBOL),
        b_(k_.builder()) {
    k_.write(k_.field(CallField::Error), 0);
    if (!entry.arena.bytes)
      for (auto [buffer, offset] : llvm::enumerate(k_.layOutArena()))
        k_.write(k_.ledger(entry.offsetsWord + buffer), offset);
  }

  void pass(const Port& port, mlir::Type written) {
    Value address = port.isInput ? nextInput(port) : nullptr;
    if (port.isOutput) {
      Value output = next(Storage::Output);
      if (address)
        copy(output, address, port);
      else
        LLVM::MemsetOp::create(b_, output, Vector::constant(k_, DType::U8, 1, 0).value(),
                               bytesOf(port), /*isVolatile=*/false);
      address = output;
    }
    mlir::Type type = function_.getArgumentTypes()[arguments_.size()];
    if (isa<mlir::MemRefType>(written))
      passMemref(address, port.shape);
    else if (isa<LLVM::LLVMPointerType>(written))
      arguments_.push_back(address);
    else
      arguments_.push_back(LLVM::LoadOp::create(b_, type, address, byteWidth(port.type)));
  }

  void pass(const Allocation& allocation) { passMemref(next(Storage::Arena), allocation.shape); }

  void finish(const std::vector<Port>& results, mlir::TypeRange written) {
    auto call = LLVM::CallOp::create(b_, function_, arguments_);
    for (auto [at, port] : llvm::enumerate(results)) {
      Value result = call.getResult(), output = next(Storage::Output);
      if (results.size() > 1)
        result = LLVM::ExtractValueOp::create(b_, result, int64_t(at));
      if (result.getType().isInteger(1))
        result = LLVM::ZExtOp::create(b_, b_.getI8Type(), result);
      if (isa<mlir::MemRefType>(written[at]))
        copy(output, LLVM::ExtractValueOp::create(b_, result, kAlignedPointer), port);
      else
        LLVM::StoreOp::create(b_, result, output, byteWidth(port.type));
    }
    k_.finishOk().setPublic();
  }

private:
  Value next(Storage storage) { return k_.resolve({storage, used_[storage]++, 0}).address(); }

  Value nextInput(const Port& port) {
    auto frozen = options_.frozen.find(port.name);
    if (frozen == options_.frozen.end())
      return next(Storage::Input);
    return k_.resolve({Storage::Weight, 0, entry_.weights.add(frozen->second)}).address();
  }

  Value bytesOf(const Port& port) {
    return k_.size(product(port.shape) * byteWidth(port.type)).value(k_);
  }

  void copy(Value to, Value from, const Port& port) {
    LLVM::MemcpyOp::create(b_, to, from, bytesOf(port), /*isVolatile=*/false);
  }

  void passMemref(Value address, const Shape& shape) {
    arguments_.append(2, address);
    for (const Size& size : join(join({0}, shape), denseStrides(shape)))
      arguments_.push_back(Vector::of(k_, DType::I64, k_.size(size)).value());
  }

  const Entry& entry_;
  const ImportOptions& options_;
  LLVM::LLVMFuncOp function_;
  EntryFunction k_;
  mlir::ImplicitLocOpBuilder& b_;
  llvm::SmallVector<Value> arguments_;
  std::map<Storage, int64_t> used_;
};

/// They are all alive for the whole call.
ArenaPlan planAllocations(Graph graph, const std::vector<Allocation>& allocations) {
  graph::Builder g(graph.front().getTerminator());
  std::vector<Lifetime> lifetimes;
  for (const auto& [shape, bytes] : allocations) {
    for (const Size& size : shape)
      g.requireAtLeast(size, 0, format("a memref cannot have the shape {}", toString(shape)));
    lifetimes.push_back({bytes, 0, 0});
  }
  return planArena(lifetimes, WHERRY_ARENA_ALIGN);
}

} // namespace

Program lowerHandwritten(Graph graph, const Target& target, const ImportOptions& options) {
  mlir::ModuleOp code = *graph->getBlock()->getOps<mlir::ModuleOp>().begin();
  code->remove();
  Program program{.code = code, .info = graph::summarize(graph)};
  mlir_import::Function function = entryOf(code);
  Signature signature(function, options);
  ArrayRef<mlir::Type> argumentTypes = function.getArgumentTypes();
  ArrayRef<mlir::Type> resultTypes = function.getResultTypes();
  std::vector<Allocation> allocations = hoistAllocations(function, signature);
  lowerFunctions(code, target);
  checkCompilable(code, target);

  ArenaPlan arena = planAllocations(graph, allocations);
  WeightPool weights(alignmentFor(target.processor));
  SymbolSlots symbols = symbolSlotsOf(graph);
  std::vector<Step> noSteps;
  Entry entry(code, graph, target.processor, symbols, weights, arena, noSteps);
  emitPlan(entry);
  Call call(entry, options, cast<LLVM::LLVMFuncOp>(*entryOf(code)));
  for (auto [port, type] : llvm::zip(signature.arguments, argumentTypes))
    call.pass(port, type);
  for (const Allocation& allocation : allocations)
    call.pass(allocation);
  call.finish(signature.results, resultTypes);
  entry.declareWeights();

  if (arena.bytes)
    program.info.arenaBytes = entry.ledgerBytes + *arena.bytes;
  program.info.scratchBytes = 0;
  program.info.weightBytes = weights.bytes();
  program.weights = weights.take();
  return program;
}

} // namespace wherry
