// A WAV file as the samples that a model of speech takes.
#pragma once

#include <string_view>
#include <vector>

namespace wherry {

/// The mean of the file's channels, `rate` times a second, with full scale at 1. Errors give the
/// cause, and name no file.
std::vector<float> decodeWav(std::string_view file, int rate);

} // namespace wherry
