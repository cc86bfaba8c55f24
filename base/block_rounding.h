// Rounds a matrix of weights to small integers, with a scale for each block of a row:
//
//   weight ≈ (code - zero) * scale
//
// A block's scale is the one, of several that are tried, with the least squared error.
#pragma once

#include "base/tensor.h"

#include <functional>

namespace wherry {

struct BlockFormat {
  int bits = 4; ///< From 2 to 8.
  /// The weights that share a scale. A row's last block may be shorter.
  int64_t block = 32;
  /// Whether each block has a zero point of its own. If not, all have 2^(bits - 1), and a scale may
  /// be negative, which puts the one spare code on the side that needs it.
  bool zeroPoints = false;
  /// F32 or F16. The codes are chosen for the scale as it is stored.
  DType scaleType = DType::F32;
};

struct RoundedMatrix {
  Tensor codes;  ///< uint8 [rows, depth], each below 2^bits.
  Tensor scales; ///< [rows, blocks]; 0 for a block of zeros.
  Tensor zeros;  ///< uint8 [rows, blocks].
};

/// Writes a row's weights. Several threads may call it at once.
using RowReader = std::function<void(int64_t row, float* to)>;

/// For rows of `depth` floats of any type, which must outlive the reader.
RowReader rowsOf(DType type, std::span<const std::byte> bytes, int64_t depth);

/// `importance` is empty, or weighs the squared error of each of the `depth` columns: at best, it
/// is the mean square of the input that the column multiplies. Throws an Error if a weight is not
/// finite, or is too large for the type of the scales.
RoundedMatrix roundInBlocks(int64_t rows, int64_t depth, const RowReader& read,
                            const BlockFormat& format, std::span<const float> importance = {});

/// `matrix` is [rows, depth], of any float type.
RoundedMatrix roundInBlocks(const Tensor& matrix, const BlockFormat& format,
                            std::span<const float> importance = {});

} // namespace wherry
