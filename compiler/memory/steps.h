// What a fused graph keeps in the arena as it runs, estimated before it has layouts.
#pragma once

#include "compiler/graph/ops.h"

namespace wherry::graph {

/// The operations outside control flow that do work, in order. A view or a concatenation does none:
/// to read one is to read the steps behind it.
class Steps {
public:
  struct Step {
    Operation* op;
    int64_t bytes = 0; ///< Of its results; 0 if they are the caller's.
    Dims reads, readers;
  };

  explicit Steps(Graph graph);

  const Step& operator[](int64_t at) const { return steps_[at]; }
  int64_t size() const { return std::ssize(steps_); }
  /// The last step that `value` comes from, or -1 if it comes from inputs and constants.
  int64_t newestBehind(Value value) const;
  /// The bytes that earlier steps have left for this one or a later one.
  int64_t bytesBefore(int64_t at) const { return before_[at]; }

private:
  Dims behind(mlir::ValueRange values) const;

  std::vector<Step> steps_;
  llvm::DenseMap<Value, Dims> behind_;
  Dims before_;
};

/// At the most, or else typically.
int64_t bytesOf(Value value);
/// Whether an output is `value`, rearranged or joined to others.
bool endsInOutput(Value value);

} // namespace wherry::graph
