// Data that travels with a module.
#pragma once

#include "base/os/file.h"

#include <string>

namespace wherry {

/// Empty if it has none of that name. Works for any target, and runs none of the file's code.
std::string readAttachment(const Path& module, const char* name);

} // namespace wherry
