// A function on the way from an entry point to the kernels. It returns a status, and can do so
// early.
#pragma once

#include "compiler/kernels/entry/entry.h"

#include <wherry/abi.h>

namespace wherry {

class EntryFunction : public Emitter {
public:
  EntryFunction(const Entry& entry, llvm::StringRef name)
      : Emitter(entry.module, name, entry.processor, entry.symbols), entry_(entry) {}

  const Entry& entry() const { return entry_; }

  Vector status(int value) { return Vector::constant(*this, DType::I32, 1, value); }
  Condition isOk(Vector code) { return equal(code, status(WHERRY_CALL_OK)).toCondition(); }
  /// Calls another such function, which takes the wherry_call and then `arguments`.
  Vector invoke(mlir::func::FuncOp function, mlir::ValueRange arguments = {});
  mlir::func::FuncOp finishOk() { return finish(status(WHERRY_CALL_OK).value()); }

  void returnIf(Condition condition, function_ref<Vector()> result);
  void returnUnlessOk(Vector code);
  void refuseIf(Condition condition, const std::string& problem, int code = WHERRY_CALL_BAD_SHAPE);

  Index read(const Pointer& word) { return word.load().toIndex(); }
  void write(const Pointer& word, Index value) {
    word.store(Vector::of(*this, word.type(), value));
  }

  /// No tensor, nor the planned part of the arena, may be larger.
  int64_t memoryLimit() const { return int64_t{1} << (processor().pointerBits == 64 ? 40 : 29); }
  Pointer arena() { return loadPointer(field(CallField::Arena), DType::U8); }
  Pointer ledger(Index word) { return arena().as(wordDType()) + word; }
  /// The two words of a pocket.
  Pointer pocket(Index number) { return ledger(number * 2 + entry_.pocketsWord + 1); }
  /// The offset of each buffer that is its own twin, then the end of the last.
  std::vector<Index> layOutArena();
  /// Number `slots.size()` is the scratch memory, and the next the pocket for that.
  Index offsetOfBuffer(size_t buffer);
  /// To the arena's alignment.
  Index roundedUp(Index bytes) const;
  Pointer resolve(const Address& address);

private:
  Pointer weights();

  const Entry& entry_;
};

/// Tells the runtime of a module for a GPU that the run has failed.
void emitFailure(EntryFunction& k);

} // namespace wherry
