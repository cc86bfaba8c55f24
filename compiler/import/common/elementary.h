// The circular and hyperbolic functions and their inverses, in forms that neither cancel near 0 nor
// overflow before their result does.
#pragma once

#include "compiler/rewrite/builder/expr.h"

namespace wherry::graph {

Expr tangent(const Expr& x);
Expr arcSine(const Expr& x);
Expr arcCosine(const Expr& x);
Expr hyperbolicSine(const Expr& x);
Expr hyperbolicCosine(const Expr& x);
Expr areaSine(const Expr& x);
Expr areaCosine(const Expr& x);
Expr areaTangent(const Expr& x);
/// 1 - erf(x), which keeps its digits where it is small.
Expr erfc(const Expr& x);

} // namespace wherry::graph
