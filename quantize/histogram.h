// The values that a tensor takes, in memory that does not grow, and the grids that suit them.
#pragma once

#include "quantize/quantize.h"

#include <array>
#include <cmath>

namespace wherry::quantize {

struct Interval {
  double low = -INFINITY, high = INFINITY;
};

/// The finest grid of int8 or int16 that covers `range` and has a point at 0.
Grid gridOver(Interval range, DType type);
Interval rangeOf(const Grid& grid);

/// A bin is a float's sign, exponent and first few bits, so no range need be known beforehand.
class Histogram {
public:
  /// Returns false if a value is not finite.
  bool add(const Tensor& values);

  /// Of the values and 0.
  Interval range() const { return range_; }
  double meanSquare() const;
  /// The median magnitude of the values that are not 0.
  double typical() const;
  /// The mean square of the error from rounding to multiples of `step` within `range`. What is
  /// clipped counts for more, as its errors are not independent and fall on what stands out.
  double noise(double step, Interval range = {}) const;
  /// The range with which a grid of int8 has the least noise.
  Interval clipped() const;
  /// How far a grid of int8 should reach for the values to come, at each end where those seen are
  /// too few to have shown it. Any other end is 0.
  Interval tails() const;

private:
  struct Bin {
    double value, share;
  };
  std::vector<Bin> bins() const;
  static double noiseOf(const std::vector<Bin>& bins, double step, Interval range);

  std::vector<float> counts_;
  double total_ = 0;
  Interval range_{0, 0};
};

/// For rounding each row of a tensor by its own range, with one zero point for all.
class RowRanges {
public:
  void add(const Tensor& values);

  /// From 0 to 255: the one with which the steps are finest.
  int zero() const { return kZeros[best()]; }
  double noise() const;

private:
  static constexpr std::array kZeros{4, 8, 16, 32, 48, 64, 96, 128, 160, 192, 224};
  size_t best() const;

  std::array<double, kZeros.size()> steps_{};
  double rows_ = 0;
};

} // namespace wherry::quantize
