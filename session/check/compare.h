// Whether a tensor is what it should be, and if not, where it is furthest off.
#pragma once

#include "base/tensor.h"

#include <optional>

namespace wherry::session {

/// An element may be off by `absolute`, plus `relative` times the largest finite magnitude in the
/// expected tensor. With neither given, `relative` is 1e-4 for float32 and float64, two steps of
/// the type for 16-bit floats, and 0 for integers. NaN and infinity must match.
struct Tolerance {
  std::optional<double> relative, absolute;
};

struct Comparison {
  double error = 0; ///< The largest; infinite where the shape, a NaN or an infinity differs.
  double allowed = 0;
  std::string difference; ///< In words, or empty if the tensors agree.

  bool agrees() const { return difference.empty(); }
};

Comparison compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance);

} // namespace wherry::session
