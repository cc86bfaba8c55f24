// Telling a compiled file from a model, and reading what it says of itself.
#pragma once

#include "base/module/module_info.h"
#include "base/os/file.h"

namespace wherry {

/// Whether the file is a module or firmware, by its content. Throws if it cannot be read.
bool isCompiled(const Path& path);

/// Works for any target, and runs none of the file's code.
ModuleInfo describeModule(const Path& path);

} // namespace wherry
