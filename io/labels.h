// The names of a classifier's classes: a text file with one a line.
#pragma once

#include "base/os/file.h"

#include <optional>
#include <string>
#include <vector>

namespace wherry {

/// In UTF-8.
std::vector<std::string> readLabels(const Path& path);

/// One label for each of that many classes, or nothing if the list is for another model.
std::optional<std::vector<std::string>> labelsFor(std::vector<std::string> labels, size_t classes);

} // namespace wherry
