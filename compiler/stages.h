// The stages between import and kernels, by name, so that one can be run alone on dumped IR.
#pragma once

#include "compiler/graph/ops.h"
#include "compiler/target/target.h"

namespace wherry {

struct Stage {
  const char* name;
  void (*run)(Graph graph, const Processor& processor);
  bool cpuOnly = false; ///< Left out when the model is for a GPU.
};

/// In the order in which they run.
ArrayRef<Stage> graphStages();

/// A context that has loaded every dialect that the compiler makes.
std::unique_ptr<mlir::MLIRContext> makeContext();

} // namespace wherry
