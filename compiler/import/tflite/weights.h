// Products with weights that are floats, or integers under float or integer activations.
#pragma once

#include "compiler/import/tflite/integer.h"

namespace wherry::tflite_import {

/// Floats as int8, with a scale and a zero point of their own for each item of a batch. That is how
/// LiteRT multiplies them by the integer weights of a dynamic-range model.
struct DynamicRange {
  DynamicRange(const Expr& x, const Axes& axes, bool asymmetric);

  /// `x`, or it with more zeros, in int8.
  Expr quantize(const Expr& x) const;

  Expr scale, inverse;
  Expr zero; ///< In floats, or null if the range is symmetric.
};

struct Weights {
  /// Input `at`, whose `axis` runs over the result's channels. Integers are widened to `type`.
  Weights(const Node& node, size_t at, int64_t axis, DType type = DType::I32);
  /// Several matrices of `shape`, one below another.
  static Weights stacked(const Node& node, const std::vector<size_t>& inputs, const Shape& shape);

  bool areIntegers() const { return !scales.empty(); }
  /// The product of each scale with `before`, divided by `after`.
  Factors factors(double before, double after) const;
  /// Rows of floats by the transpose of a matrix.
  Expr project(const Expr& rows, bool asymmetric) const;
  /// The floats for which `sums`, of `range`'s integers by these, stand. `channels` is their axis,
  /// and `totals` are the sums of the weights of each channel.
  Expr unscaled(const Expr& sums, const DynamicRange& range, const Expr& totals,
                int64_t channels) const;

  Expr values;    ///< Floats, or integers less their zero points.
  Factors scales; ///< One for each channel, if they are integers.
};

} // namespace wherry::tflite_import
