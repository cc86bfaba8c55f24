// Complex numbers as pairs of tensors, and their Fourier transforms.
#pragma once

#include "compiler/rewrite/builder/expr.h"

namespace wherry::graph {

/// The imaginary part of a real signal is null.
struct Complex {
  Expr real, imaginary;

  Complex apply(llvm::function_ref<Expr(const Expr&)> function) const {
    return {function(real), imaginary ? function(imaginary) : Expr()};
  }
};

/// The last axis holds a real number, or the two parts of a complex one.
Complex partsOf(const Expr& x);

/// The first `bins` of the transform along the last axis, unscaled. `sign` is the exponent's.
Complex transform(const Complex& x, const Size& bins, int sign);
/// The spectrum of a real signal of `length`, from its first half.
Complex mirrored(const Complex& half, const Size& length);

} // namespace wherry::graph
