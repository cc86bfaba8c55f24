// wherry_plan and wherry_run: the functions of a module that abi.h describes.
#pragma once

#include "compiler/kernels/kernel.h"
#include "compiler/memory/arena.h"

namespace wherry {

/// One layer's call of its kernel.
struct Step {
  mlir::func::FuncOp kernel;
  std::vector<Address> arguments;
  Size scratchBytes;
  /// The memory that after_layer is shown.
  Address result;
  Size resultBytes;
};

/// Where each of the graph's symbols first appears among the dimensions of its inputs.
SymbolSlots symbolSlotsOf(Graph graph);

struct Entry {
  mlir::ModuleOp module;
  Graph graph;
  const Processor& processor;
  const SymbolSlots& symbols;
  WeightPool& weights;
  const ArenaPlan& arena;
  const std::vector<Step>& steps;

  /// What each thread needs beyond the arena's tensors.
  Size scratchBytes() const;
  void emit() const;
};

} // namespace wherry
