// Finds the weighted sum of integers that a float value of the graph equals.
#pragma once

#include "compiler/rewrite/quantized/fixed_point.h"

namespace wherry::graph {

class SumFinder {
public:
  /// Whatever integer operations it needs are made beside the float ones that they stand for.
  std::optional<WeightedSum> find(Value x);
  /// The same, as collapse() gives it.
  std::optional<WeightedSum> findCollapsed(Value x);

private:
  std::optional<WeightedSum> derive(Value x);
  std::optional<WeightedSum> ofMap(MapOp map);
  std::optional<WeightedSum> ofProduct(MapOp map);
  std::optional<WeightedSum> ofQuotient(MapOp map);
  std::optional<WeightedSum> ofClamp(MapOp map);

  llvm::DenseMap<Value, std::optional<WeightedSum>> found_, collapsed_;
  int depth_ = 0;
};

} // namespace wherry::graph
