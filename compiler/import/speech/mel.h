// Whisper's front end: from samples to the logarithm of the power in each band of Slaney's mel
// scale.
#pragma once

#include "compiler/rewrite/builder/expr.h"

namespace wherry::speech {

struct MelSettings {
  int64_t sampleRate, bands;
  /// In samples: a frame's length, and the step from one to the next.
  int64_t frame, hop;
};

/// [frames, bands], with a frame centred on every `hop`th element of the float32 vector `samples`.
graph::Expr logMel(const graph::Expr& samples, const MelSettings& settings);

} // namespace wherry::speech
