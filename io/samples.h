// A data set: a folder with the inputs of one run in each file.
#pragma once

#include "base/os/file.h"

#include <vector>

namespace wherry {

/// The samples in `folder` and the folders below it, in order. Throws if there are none.
std::vector<Path> findSamples(const Path& folder);

} // namespace wherry
