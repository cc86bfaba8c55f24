// A chain of maps that starts from one narrow integer has so few inputs that the reference
// evaluator can try them all, and a table of its answers can take its place.
#pragma once

#include "compiler/rewrite/quantized/affine.h"

namespace wherry::graph {

class ChainFinder {
public:
  /// The narrow integers that `x` is a function of, element by element, or null.
  Value sourceOf(Value x);
  /// What `x` is for each value of its source, from the least to the greatest.
  Tensor tabulate(Value x);

private:
  struct Chain {
    Value source;
    int length = 0;
  };
  Chain chainOf(Value x, int depth);
  Chain derive(Value x, int depth);
  Tensor evaluate(Value x, Value source, llvm::DenseMap<Value, Tensor>& known);

  llvm::DenseMap<Value, Chain> chains_;
};

/// The elements of `table`, which is as tabulate() gives it, that `source` picks. For a source of
/// 16 bits it interpolates between as few as keep every result within one step.
Value lookUp(Builder& g, Value source, const Tensor& table);

} // namespace wherry::graph
