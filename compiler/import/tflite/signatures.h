#pragma once

#include "base/os/file.h"

#include <string>
#include <vector>

namespace wherry {

/// The keys of a TFLite model's signatures. Any other file has none.
std::vector<std::string> signaturesOf(const Path& model);

} // namespace wherry
