// Writes one function. With Index, Vector and Pointer it is the thin layer over MLIR's scf, arith,
// vector and llvm dialects that lets a schedule read like the loop nest it makes.
#pragma once

#include "compiler/emit/pointer.h"
#include "compiler/graph/ops.h"
#include "compiler/target/target.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

#include <map>

namespace wherry {

using llvm::function_ref;
struct Instructions;

/// The words of a wherry_call.
enum class CallField {
  Threads,
  InputDims,
  OutputDims,
  ArenaBytes,
  Inputs,
  Outputs,
  Arena,
  Context,
  ParallelFor,
  AfterLayer,
  Error,
  Gpu,
  Functions,
  FunctionContext,
};

/// Where each symbol's value is in wherry_call::input_dims.
using SymbolSlots = std::map<std::string, int64_t>;

class Emitter {
public:
  /// Starts a function of `module` whose first argument is the wherry_call.
  Emitter(mlir::ModuleOp module, llvm::StringRef name, const Processor& processor,
          const SymbolSlots& symbols);
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;

  mlir::ImplicitLocOpBuilder& builder() { return builder_; }
  const Processor& processor() const { return processor_; }
  const Instructions& instructions() const { return *instructions_; }
  /// computeType(), but in a function that does its arithmetic in float16.
  DType computedAs(DType type) const {
    return inHalves_ && type == DType::F16 ? type : computeType(type);
  }
  DType wordDType() const { return processor_.pointerBits == 64 ? DType::I64 : DType::I32; }
  mlir::Type wordType() { return builder_.getIntegerType(processor_.pointerBits); }
  mlir::Type pointerType() { return mlir::LLVM::LLVMPointerType::get(builder_.getContext()); }

  Value addArgument(mlir::Type type);
  Value insertArgument(unsigned position, mlir::Type type);
  /// Ends the function, which returns `results`.
  mlir::func::FuncOp finish(mlir::ValueRange results = {});

  Value call() { return function_.getArgument(0); }
  Pointer field(CallField field) {
    return Pointer(*this, call(), wordDType()) + static_cast<int>(field);
  }
  /// Reads the address that is stored in the word at `word`.
  Pointer loadPointer(const Pointer& word, DType type);
  void storePointer(const Pointer& word, const Pointer& value);
  Condition isNull(const Pointer& pointer);
  Index threads() { return processor_.threads ? field(CallField::Threads).load().toIndex() : 1; }

  /// The value of a size. It is computed once, at the start of the function.
  Index size(const Size& size);
  /// The value that a size has at this point, for a function in which late symbols change.
  Index sizeHere(const Size& size);
  /// The same, and whether its arithmetic overflows.
  std::pair<Index, Condition> checkedSizeHere(const Size& size);
  /// Late symbols' values are the first words of the arena.
  Pointer lateSymbol(const Size::Atom& symbol) {
    return loadPointer(field(CallField::Arena), wordDType()) + *symbol.lateNumber();
  }
  /// From now on size() also tracks whether its arithmetic overflows.
  void checkSizes() { overflow_ = false; }
  Condition sizesOverflowed() const { return *overflow_; }

  void loop(Index begin, Index end, int64_t step, function_ref<void(Index)> body);
  void loop(Index count, function_ref<void(Index)> body) { loop(0, count, 1, body); }
  /// A loop that carries values in registers, and gives those of its last round.
  Vectors loop(Index begin, Index end, int64_t step, const Vectors& initial,
               function_ref<Vectors(Index, Vectors)> body);

  /// Carries values through `body` for as long as `more` holds of them.
  Vectors repeat(const Vectors& initial, function_ref<Condition(const Vectors&)> more,
                 function_ref<Vectors(Vectors)> body);

  /// Covers [begin, end), a range of whole tiles or one that reaches `total`, with tiles of `tile`.
  /// `body` is emitted for whole tiles, and again for the last if that may be shorter.
  void tiles(Index begin, Index end, const Size& total, int64_t tile,
             function_ref<void(Index at, Index count)> body);
  void tiles(const Size& total, int64_t tile, function_ref<void(Index at, Index count)> body) {
    tiles(0, size(total), total, tile, body);
  }

  void when(Condition condition, function_ref<void()> body);
  Vectors choose(Condition condition, function_ref<Vectors()> body, const Vectors& otherwise);

  /// A loop whose rounds are independent, and are shared among threads if `cycles`, a rough total,
  /// is enough to pay for waking them.
  void parallel(Index tasks, double cycles, function_ref<void(Index)> body);
  /// The thread that is running the enclosing parallel loop's body, below threads().
  Index worker() const { return worker_; }
  /// There, parallel() is a plain loop.
  bool inTask() const { return inTask_; }

protected:
  /// Without this, all code is portable.
  void use(const Instructions& instructions) { instructions_ = &instructions; }
  void computeInHalves() { inHalves_ = true; }

  /// Runs `emit` at the start of the function, so that what it makes can be used anywhere.
  template <typename Emit>
  auto inPrologue(Emit emit) {
    mlir::OpBuilder::InsertionGuard guard(builder_);
    builder_.setInsertionPoint(prologueEnd_);
    return emit();
  }

private:
  Index emitSize(const Size& size);
  Index emitAtom(const Size::Atom& atom);
  template <typename Checked>
  Index checked(Index a, Index b);

  mlir::ImplicitLocOpBuilder builder_;
  const Processor& processor_;
  const Instructions* instructions_;
  const SymbolSlots& symbols_;
  mlir::func::FuncOp function_;
  Operation* prologueEnd_;
  std::map<std::string, Index> sizes_;
  std::optional<Condition> overflow_;
  /// While a size is worked out in place, the parts of it that are done.
  std::map<std::string, Index>* sizesHere_ = nullptr;
  Index worker_;
  bool inTask_ = false;
  bool inHalves_ = false;
};

} // namespace wherry
