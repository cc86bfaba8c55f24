// Reading an image between its pixels.
#pragma once

#include "compiler/rewrite/builder/expr.h"

namespace wherry::graph {

/// One pixel along one axis, as a float that is a whole number, and its share of the result.
struct Tap {
  Expr position, weight;
};
using Taps = std::vector<Tap>;

/// The weights of the tent, and of Keys's cubic with the coefficient `a`, at a distance.
Expr linearWeight(const Expr& distance);
Expr cubicWeight(const Expr& distance, double a);

Taps linearTaps(const Expr& position);

/// [N, C, ...] as [N, pixels, C], so that one position reads all channels.
Expr pixelsOf(const Expr& image);

/// A weighted pixel for each combination of one tap from each axis, folded with `fn`. Positions
/// outside `sizes` read the edge. The taps broadcast to [N, ...], and the result is [N, ..., C].
Expr sample(const Expr& pixels, const Shape& sizes, const std::vector<Taps>& axes, Fn fn = Fn::Add);

} // namespace wherry::graph
