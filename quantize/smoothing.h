// A product is the same if each channel of its input is divided by a factor and its weights are
// multiplied by that. The right factors move outliers from activations, which have one scale, into
// weights, which have one for each row: SmoothQuant, and channel equalisation.
#pragma once

#include "quantize/matrix.h"

namespace wherry::quantize {

struct ChannelRanges {
  void add(const Tensor& values, int axis);

  std::vector<float> low, high, squares;
  double rows = 0;
};

struct Reader {
  const ChannelRanges* input;
  Tensor weights;
  Layout layout;
  bool narrow; ///< Its weights are likely to get Reach::Eights.
};

struct Smoothing {
  std::vector<float> divisors;
  /// By how many times they lessen the noise of rounding both inputs and weights.
  double gain = 1;
};

/// One set of divisors for all the `readers`, whose inputs have the same channels.
Smoothing findSmoothing(std::span<const Reader> readers);

} // namespace wherry::quantize
