// From a model's file to its kernels, by named stages. Any stage can be run alone on dumped IR.
#pragma once

#include "base/options/compile.h"
#include "compiler/graph/ops.h"
#include "compiler/import/import.h"
#include "compiler/program.h"
#include "compiler/target/target.h"

namespace wherry {

/// What a graph is being compiled for.
struct Job {
  const Target& target;
  const CompileOptions& options;
};

struct Stage {
  const char* name;
  void (*run)(Graph graph, const Job& job);
  bool (*appliesTo)(Graph graph, const Job& job) = [](Graph, const Job&) { return true; };
};

/// In the order in which they run.
std::vector<Stage> allStages();

/// A context that has loaded every dialect that the compiler makes.
std::unique_ptr<mlir::MLIRContext> makeContext();

/// A model on its way through the stages. The IR is verified after each, and written to
/// `dumpFolder` if there is one.
class Model {
public:
  /// Imports it, with its cameras, and numbers its values.
  Model(const Path& path, const CompileOptions& options, Path dumpFolder = {},
        OpenModels* open = nullptr);

  Graph graph() const { return graph_; }
  /// Folds constants and lowers quantisation.
  void simplify(const CompileOptions& options);
  /// Does that, and runs the other stages. The program lasts as long as the model does.
  Program lower(const Job& job, const std::vector<WeightBlock>& earlierWeights);

private:
  void runStages(ArrayRef<Stage> stages, const Job& job);
  void checkpoint(const char* stage, mlir::ModuleOp module);

  std::unique_ptr<mlir::MLIRContext> context_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  Graph graph_;
  Path dumpFolder_;
  int dumps_ = 0;
};

/// Plans the arena of a graph that has been through the stages, and writes its kernels.
Program programOf(Graph graph, const Job& job, const Path& dumpFolder = {},
                  const std::vector<WeightBlock>& earlierWeights = {});

} // namespace wherry
