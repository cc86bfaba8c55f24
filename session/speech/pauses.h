// Where a recording can be cut without cutting a word.
#pragma once

#include <span>

namespace wherry::session {

/// The middle of the quietest moment from `first` to `last`, and of equally quiet ones the latest.
size_t quietestPoint(std::span<const float> sound, int rate, size_t first, size_t last);

/// Whether it holds nothing but the last bit or two of a 16-bit recording.
bool isSilent(std::span<const float> sound);

} // namespace wherry::session
