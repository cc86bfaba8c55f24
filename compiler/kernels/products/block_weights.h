// The right operand of a scaled_matmul: integers that stay packed, in 2, 4 or 8 bits as their range
// allows, with a scale and a zero point for each block of a column.
#pragma once

#include "compiler/kernels/products/micro_kernel.h"

namespace wherry {

class BlockWeights {
public:
  BlockWeights(Kernel& k, graph::ScaledMatMulOp op);

  /// `width` columns as floats in scratch memory, for many rows to share.
  Panel unpack(Index column, int64_t width, const TileShape& tile) const;

  /// With few rows, reading the weights is the work. So this micro-kernel multiplies them as it
  /// unpacks them, and scales a run of them once. Otherwise it is as multiplyInto.
  Tile multiplyInto(const Tile& tile, ArrayRef<Pointer> rows, Index stride, Index column) const;
  TileShape tileFor(int rows) const;

  std::string text() const { return "int" + std::to_string(bits); }

private:
  /// Calls `body` for each run of depth, with its first step and its length.
  Vectors overRuns(const Vectors& initial,
                   function_ref<Vectors(Index, int64_t, Vectors)> body) const;
  /// Calls `body` for each step of a run, with the weights of `strips` vectors, times `gain`.
  using Step =
      function_ref<void(Index step, const Vectors& weights, double gain, Vectors& carried)>;
  Vectors overSteps(Index strip, int strips, Index first, int64_t length, const Vectors& initial,
                    Step body) const;
  /// The scale, and the zero point negated.
  std::pair<Vector, Vector> gridOf(Index strip, Index step) const;

  int64_t perWord() const { return kWordBits / bits; }
  int64_t runWords() const { return ceilDiv(run, perWord()); }
  int64_t stripWords() const { return depth / run * runWords() + ceilDiv(depth % run, perWord()); }
  void packWords(const Tensor& right, int flip, int low);
  void packZeros(const Tensor& given, int offset);

  static constexpr int kWordBits = 32;
  Kernel& k;
  const int lanes;
  const int64_t depth, block, run;
  int bits;
  Pointer words, scales;
  std::optional<Pointer> zeros;
  double sharedZero = 0;
};

} // namespace wherry
