// Which forms a target runs well, and what each costs there beside the others.
#pragma once

#include "quantize/quantize.h"

namespace wherry::quantize {

/// Times are in units of one multiply-add of int8.
struct Prices {
  /// Of a multiply-add. `narrow` is int8 whose weights have Reach::Eights.
  double narrow = 1, int16 = 2, real = 3;
  /// Of reading a byte of weights, and of writing and reading a byte of activations.
  double weightByte = 0, activationByte = 0;
  /// What a convolution pays for each multiply-add if its result is not rounded to 8 bits, as ONNX
  /// Runtime then computes it in floats.
  double wideResult = 0;

  /// A layer may be left to compute in floats.
  bool floats = true;
  /// All that can be is computed in integers, and not only what lies between convolutions.
  bool integersThroughout = false;
};

Prices pricesFor(const Options& options);

} // namespace wherry::quantize
