// A constant matrix [N, K] as weight files hold it: a code for each element, and a few parameters
// for each block of a row.
//
//   element = (code - zero) * scale * superScale - min * superMin
//
// That covers GGUF's types and ONNX's blocked quantisation. Nothing here says how many bits a code
// has or that it comes from a table: kernels find the narrowest form from the values themselves.
#pragma once

#include "compiler/graph/ops.h"

namespace wherry::graph {

struct BlockMatrix {
  /// [N, K], of int8 or uint8; or of floats, which stay as narrow as they are.
  Tensor codes;

  /// Each parameter has any numeric type, and is [N, ceil(K / block)] or, if all blocks share it,
  /// [1, 1].
  int64_t block = 32;
  Tensor scales = shared(1), zeros = shared(0), mins = shared(0);
  /// The same for blocks of `superBlock`, which is a multiple of `block`; 0 stands for `block`.
  int64_t superBlock = 0;
  Tensor superScales = shared(1), superMins = shared(1);

  static Tensor shared(double value);
  /// From the operands of a scaled_matmul or scaled_rows, or from values given for them.
  static BlockMatrix of(Operation* op);
  static BlockMatrix of(Operation* op, ArrayRef<Tensor> operands);

  int64_t rows() const { return codes.dims()[0]; }
  int64_t depth() const { return codes.dims()[1]; }
  /// Writes the depth() elements of a row.
  void decodeRow(int64_t row, double* to) const;
};

/// What quantize_blocks makes of kSteps elements: as many int8, and then these float32.
struct RoundedBlock {
  static constexpr int64_t kSteps = 32, kBytes = 48, kLargest = 127;
  /// An element is its int8 times the scale. The sums are of such elements.
  enum Field { Scale, Sum, FirstHalfSum, SecondHalfSum };
  /// The scale is the largest magnitude, or this if that is less, over kLargest.
  static constexpr double kLeastRange = 0x1p-100;

  static Size bytesOf(const Size& elements) { return ceilDiv(elements, kSteps) * kBytes; }
};

} // namespace wherry::graph
