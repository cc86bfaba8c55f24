// The function that computes one layer. Every address is an argument, so layers that differ only in
// their weights and buffers come out as equal functions, and share one.
#pragma once

#include "compiler/isa/isa.h"
#include "compiler/kernels/choices.h"
#include "compiler/kernels/view.h"
#include "compiler/kernels/weight_pool.h"
#include "compiler/memory/place.h"

namespace wherry {

/// What the entry point passes for one argument.
struct Address {
  graph::Storage storage;
  int64_t buffer; ///< The number of an input, output or arena buffer.
  Size bytes;     ///< From its start, or from the start of all weights.
};

/// The address of a value's first element. That of a constant adds it to `weights`.
Address addressOf(Value value, WeightPool& weights);

class Kernel : public Emitter {
public:
  Kernel(mlir::ModuleOp module, llvm::StringRef name, const Processor& processor,
         const SymbolSlots& symbols, WeightPool& weights, graph::LayerOp layer, Choices& choices);

  const InstructionSet& isa() const { return isa_; }
  Choices& choices() const { return choices_; }
  /// As Emitter's, but it is a choice where `cycles` leaves room for doubt.
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method)
  void parallel(Index tasks, double cycles, function_ref<void(Index)> body);

  /// How many elements of the layer's widest type a vector holds.
  int lanes() const { return lanes_; }

  /// How many to work on at once where the layer's values are narrow integers, which may be several
  /// registers of sums.
  int narrowLanes() const;

  /// A value from outside the layer, or the layer's own result.
  View view(Value value);
  /// A value's elements, selected by a rearrangement of layoutOf(value).
  View view(Value value, const Layout& layout);
  static Layout layoutOf(Value value);

  Pointer constant(Tensor tensor);
  /// Memory that is private to the thread that runs the current task, and holds anything at first.
  /// A task asks once.
  Pointer scratch(DType type, const Size& elements);
  /// Makes the run fail with `problem` once this layer is done.
  void fail(const std::string& problem);

  /// Where scratch memory starts is passed first, if scratchBytes() is not 0; then these.
  const std::vector<Address>& addresses() const { return addresses_; }
  const Size& scratchBytes() const { return scratchBytes_; }

private:
  Pointer argument(const Address& address, DType type);

  InstructionSet isa_;
  WeightPool& weights_;
  Choices& choices_;
  std::string name_;
  int lanes_;
  std::vector<Address> addresses_;
  Value scratch_;
  Size scratchBytes_;
};

} // namespace wherry
