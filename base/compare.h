// Whether a tensor is what it should be, and if not, where it is furthest off. Each element has a
// bound of its own, so a large one excuses nothing in the others.
#pragma once

#include "base/tensor.h"

#include <optional>

namespace wherry {

/// What the user allows: `absolute`, plus for floats `relative` times the element's magnitude, or
/// times its tensor's typical one if that is more.
struct Tolerance {
  std::optional<double> relative, absolute;
};

struct Expected {
  Tensor value;
  /// In float64, how far a right result can be from each element, where the reference has worked
  /// that out.
  std::optional<Tensor> bounds;
};

struct Comparison {
  /// Of the element that is furthest off for its bound. The error is infinite where the shape, a
  /// NaN or an infinity differs.
  double error = 0, allowed = 0;
  std::string difference; ///< In words, or empty if the tensors agree.

  bool agrees() const { return difference.empty(); }
  bool isWorseThan(const Comparison& other) const;
};

/// The median of the distinct finite magnitudes but 0, which neither outliers nor a mask can move.
/// Huge ones that a wide gap parts from the rest do not count, however many they are.
double typicalMagnitude(const Tensor& tensor);

/// The relative error of a whole model that computes in `type`, unless more is known.
double defaultRelative(DType type);

/// The bounds that `tolerance` gives the elements of `expected`.
Tensor boundsOf(const Tensor& expected, const Tolerance& tolerance);

/// What `tolerance` gives takes the place of `expected.bounds`. With neither, defaultRelative()
/// serves. NaN and infinity must match.
Comparison compare(const Tensor& actual, const Expected& expected, const Tolerance& tolerance = {});

} // namespace wherry
