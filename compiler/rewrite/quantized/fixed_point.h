// A real tensor as a weighted sum of integer ones, and the integer arithmetic that rounds such a
// sum to a grid. Every rounding on the way is counted, and a form that could end up more than one
// step from the exact answer is refused.
#pragma once

#include "compiler/rewrite/quantized/affine.h"
#include "compiler/rewrite/quantized/reals.h"

#include <cmath>

namespace wherry::graph {

/// (values - zero) * scale
struct Term {
  Value values;
  Reals zero, scale;
  double magnitude; ///< No element of `values` is further from 0.
};

struct WeightedSum {
  std::vector<Term> terms;
  Reals offset;
  double error = 0; ///< The most by which it differs from what it stands for.

  WeightedSum times(const Reals& factor) const;
  WeightedSum plus(const WeightedSum& other) const;
  /// No element, and no part of the sum, is further from 0.
  double magnitude() const;
};

/// What a quantize rounds to, with the limits of any clamp before it.
struct Grid {
  Reals scale, zero;
  DType type;
  double low = -INFINITY, high = INFINITY;

  bool isUniform() const { return scale.scalar() && zero.scalar(); }
  /// The integer that `real` becomes.
  Reals pointOf(double real) const;
  /// A quantize of the floats `x`.
  Value quantize(Builder& g, Value x) const;
  /// Integers that are counted on this grid, brought within its limits and to its type.
  Value narrowed(Expr points) const;
};

/// `x` as one int32 term that uses all of its 30 bits, with no zero or offset and one scale.
std::optional<WeightedSum> collapse(Builder& g, const WeightedSum& x);

/// `x` on `grid`, or null.
Value roundTo(Builder& g, const WeightedSum& x, const Grid& grid);

/// Rescale with a multiplier that is a tensor.
Expr rescale(const Expr& x, const Expr& multiplier, const Operand& shift);

} // namespace wherry::graph
