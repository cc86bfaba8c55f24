// Where a recording can be cut without cutting a word.
#pragma once

#include <span>

namespace wherry::session {

/// The middle of the quietest moment from `first` to `last`, and of equally quiet ones the latest.
size_t quietestPoint(std::span<const float> sound, int rate, size_t first, size_t last);

/// Whether it holds nothing but the last bit or two of a 16-bit recording.
bool isSilent(std::span<const float> sound);

/// Whether its loudness hardly changes, as with hiss or hum, and never with speech that is heard.
bool isSteady(std::span<const float> sound, int rate);

} // namespace wherry::session
