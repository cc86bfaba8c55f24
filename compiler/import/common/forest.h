// Decision trees, as a model's file lists them.
#pragma once

#include "compiler/rewrite/builder/expr.h"

namespace wherry::graph {

struct TreeNode {
  enum class Test { AtMost, Less, AtLeast, Greater, Equal, Unequal, Member, Leaf };
  /// What a leaf gives to each of some targets.
  using Weights = std::vector<std::pair<int64_t, double>>;

  Test test = Test::Leaf;
  int64_t feature = 0;
  /// The threshold, or the members of a set.
  std::vector<double> values = {};
  /// Whether NaN passes. It is unequal to everything in any case.
  bool missingPasses = false;
  /// Positions in Forest::nodes.
  int64_t ifTrue = 0, ifFalse = 0;
  Weights weights = {};
};

struct Forest {
  std::vector<TreeNode> nodes;
  Dims roots;
  int64_t targets = 1;
  /// Add, Min or Max.
  Fn fold = Fn::Add;
  /// Ties between sums are likely, so the trees must be added in their order.
  bool votes = false;
};

/// For each row of float32 or float64 features, the fold of the weights that its leaves give to
/// each target. Throws if an index is out of range, or a tree has a cycle.
Expr predict(const Forest& forest, const Expr& features);

/// What `work` makes of the rows of a matrix, at most `most` at a time, so that its intermediate
/// values stay in cache however large the batch is.
Expr inBlocksOfRows(const Expr& x, int64_t most, llvm::function_ref<Expr(const Expr&)> work);

} // namespace wherry::graph
