// Weights become small integers. They are rounded a column at a time, and each column makes up for
// the errors of those before it, as far as their inputs vary together (as in GPTQ and LDLQ).
#pragma once

#include "quantize/moments.h"

namespace wherry::quantize {

/// Which integers the weights may be. An x86 CPU without VNNI adds products of bytes in 16 bits,
/// which is exact for any input only if the positive weights in such a sum come to at most 128, and
/// likewise the negative ones.
enum class Reach {
  Full,    ///< -127 to 127.
  Pairs,   ///< That limit on each two neighbours, which ONNX Runtime's kernels add.
  Eights,  ///< That limit on eight of each sixteen, which lets Wherry's kernels add those.
  Halves,  ///< -64 to 64, which keeps to it whichever two are added.
  Nibbles, ///< -8 to 7, with a scale for each kNibbleBlock columns.
};

constexpr int64_t kNibbleBlock = 32;

struct RoundedWeights {
  Tensor codes; ///< int8, of the weights' shape.
  /// For each row; of nibbles, block after block.
  std::vector<float> scales;
  /// For each row, what a bias must gain to keep the mean of the result.
  std::vector<double> shifts;
};

class Weights {
public:
  /// `values` are finite. Without `moments`, each is rounded to the nearest.
  Weights(const Tensor& values, const Layout& layout, const Moments* moments);

  /// No row's scale is less than in `leastScales`, which may be empty.
  RoundedWeights round(Reach reach, std::span<const float> leastScales = {}) const;
  /// The rounded weights less the exact, where they have one scale for each row.
  Tensor errorOf(const RoundedWeights& rounded) const;
  /// What rounding would add to the result, as a mean square summed over the rows. Without moments,
  /// it is for inputs whose mean square is `inputPower`.
  double noise(Reach reach, double inputPower) const;

private:
  /// Numbers the sums that are limited.
  int64_t sumOf(Reach reach, int64_t column) const;
  /// Those with which nothing is clipped.
  std::vector<float> plainScales(Reach reach) const;
  std::vector<float> searchedScales() const;

  Dims dims_;
  Layout layout_;
  const Moments* moments_;
  std::vector<float> columns_;
};

} // namespace wherry::quantize
