// The stages between import and kernels, by name, so that one can be run alone on dumped IR.
#pragma once

#include "base/options/code.h"
#include "compiler/graph/ops.h"
#include "compiler/target/gpu.h"
#include "compiler/target/target.h"

namespace wherry {

/// What a graph is being compiled for.
struct Job {
  const Target& target;
  const CodeOptions& options;
  std::optional<Gpu> gpu = gpuOf(target);
};

struct Stage {
  const char* name;
  void (*run)(Graph graph, const Job& job);
  bool (*appliesTo)(const Job& job) = [](const Job&) { return true; };
};

/// In the order in which they run.
ArrayRef<Stage> graphStages();

/// A context that has loaded every dialect that the compiler makes.
std::unique_ptr<mlir::MLIRContext> makeContext();

} // namespace wherry
