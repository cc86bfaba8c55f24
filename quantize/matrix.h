// The weights of any product, seen as a matrix with a row for each channel of the result.
#pragma once

#include "base/tensor.h"

#include <optional>

namespace wherry::quantize {

struct Layout {
  Layout() = default;
  /// The rows lie along `axis`. With none, all the weights are one row.
  Layout(const Dims& dims, std::optional<int> axis);

  /// The position of a weight in its tensor.
  int64_t at(int64_t row, int64_t column) const {
    return (column / inner * rows + row) * inner + column % inner;
  }
  int64_t count() const { return rows * depth; }
  int64_t rowsOfGroup() const { return rows / groups; }
  /// Of the input.
  int64_t channels() const { return groups * depth / taps; }
  /// The channel of the input that a weight multiplies.
  int64_t channelOf(int64_t row, int64_t column) const {
    return (row / rowsOfGroup() * depth + column) / taps;
  }

  int64_t rows = 1, depth = 1;
  int64_t inner = 1; ///< The distance from one row to the next.
  /// Of a convolution, whose columns run over a group's channels and within each over the taps.
  int64_t groups = 1, taps = 1;
};

/// Where a convolution's taps fall. A matrix product's is empty.
struct Window {
  Dims kernel, strides, dilations;
  Dims pads; ///< Those before each axis, and then those after.
};

/// The float32 weights, column after column, so that loops over the rows are vectors.
std::vector<float> columnsOf(const Tensor& weights, const Layout& layout);
/// The reverse, for bytes.
Tensor tensorOf(std::span<const int8_t> columns, const Layout& layout, const Dims& dims);

double sumOfSquares(const Tensor& values);

/// Multiplies each channel of a float32 tensor along `axis`, which may count from the end.
void scaleChannels(Tensor& tensor, int axis, std::span<const float> factors);
/// Multiplies the weights by a factor for each channel of the input.
void scaleInputs(Tensor& weights, const Layout& layout, std::span<const float> factors);

/// Without the rows of a [batch, length, width] tensor where `mask` is 0. Any other stays as it is.
Tensor withoutPadding(const Tensor& tensor, const std::optional<Tensor>& mask);

/// A tensor as [outer, size, inner] around one of its axes.
struct Around {
  Around(const Dims& dims, int axis);

  int64_t outer = 1, size = 1, inner = 1;
};

} // namespace wherry::quantize
