// A model once its kernels are generated: all that the back end and the linker need.
#pragma once

#include "base/compare.h"
#include "base/module/module_info.h"

#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OwningOpRef.h>

#include <vector>

namespace wherry {

/// The external, read-only `llvm.mlir.global` through which code reaches the weights.
constexpr const char* kWeightsSymbol = "wherry_weights";
constexpr int64_t kWeightsAlign = 64;

struct WeightBlock {
  int64_t offset; ///< Blocks are in order of offset, and the gaps between them hold zeros.
  Tensor value;
};

/// What NAME_self_test runs the model on, and holds it to.
struct SelfTest {
  std::vector<Tensor> inputs;
  /// The reference's value for each layer that has one.
  std::vector<std::optional<Expected>> results;
};

struct Program {
  /// In the func, scf, cf, arith, math, vector and llvm dialects. wherry_plan and wherry_run of
  /// abi.h are its only public functions. Functions whose names start with "kernel" are worth
  /// optimising for speed; those with a `no_inline` attribute must stay functions.
  mlir::OwningOpRef<mlir::ModuleOp> code;
  std::vector<WeightBlock> weights;
  /// Complete but for `codeBytes` and `stackBytes`, which the back end measures.
  ModuleInfo info;
  std::optional<SelfTest> selfTest;
};

} // namespace wherry
