// Names and quantities as people read them.
#pragma once

#include "base/tensor.h"

namespace wherry {

/// A user's text with its control characters escaped, so that it cannot drive the terminal.
std::string printable(std::string_view text);

/// An integer in full, and a float to six digits.
std::string formatElement(const Tensor& tensor, int64_t at);
/// "812 B", "44.6 MiB"
std::string formatBytes(int64_t bytes);
/// "1,814,073,344"
std::string formatCount(int64_t count);

} // namespace wherry
