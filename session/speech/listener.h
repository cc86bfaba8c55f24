// Sound becomes tokens: the windows of a recording, and the greedy decoding of each.
//
// A recording that is longer than the model's window is cut in its pauses, so that each word lies
// whole in one window and nothing has to be stitched. The usual way, to start each window at the
// last timestamp that the model gave, is only as exact as those are, and many fine-tuned models
// give none.
#pragma once

#include "io/speech_rules.h"

#include <functional>
#include <span>

namespace wherry::session {

/// A module's two methods.
struct SpeechModel {
  size_t windowSamples = 0;
  /// Hears at most a window, and forgets all tokens.
  std::function<void(std::span<const float> sound)> encode;
  /// The logits of the token that follows this one and those before it.
  std::function<std::vector<float>(int32_t token)> decode;
};

/// What is said in one window.
struct Passage {
  size_t start = 0, end = 0; ///< In samples.
  std::vector<int32_t> tokens;
  /// The model had no room for more tokens, so the last words may be missing.
  bool cutShort = false;
};

struct Heard {
  /// Only those with speech.
  std::vector<Passage> passages;
  /// The prompt, with the language that the first clear one of them, or else the last, is in.
  std::vector<int32_t> prompt;
};

Heard listen(const SpeechModel& model, const SpeechRules& rules, std::span<const float> sound);

} // namespace wherry::session
