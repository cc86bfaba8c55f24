// Rewrites of the float model that keep its meaning, and come before anything is rounded.
#pragma once

#include "quantize/samples.h"

namespace wherry::quantize {

/// The first opset whose DequantizeLinear has a scale for each channel.
constexpr int64_t kLeastOpset = 13;
/// The first with int16, int4 and blocks. A model is raised to it only if it comes to need those.
constexpr int64_t kWideOpset = 21;

bool canUpgrade(const Draft& draft, int64_t opset);
/// Rewrites the operators of an older opset. Only those before kLeastOpset need `types`.
void upgradeOpset(Draft& draft, int64_t opset, const Types& types = {});

/// Makes initialisers of the weights that the model works out from other constants.
void foldWeights(Draft& draft);
/// Likewise from the shapes of tensors, if the inputs have fixed sizes and the model gets smaller.
void foldShapes(Draft& draft, const Samples& samples);
/// Folds batch normalisation, and any factor or sum for each channel, into the weights before it.
void foldChannelScales(Draft& draft);
/// Makes one LayerNormalization of each that is spelt out in small operators.
void fuseNormalizations(Draft& draft, const Types& types);

} // namespace wherry::quantize
