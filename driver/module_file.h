// Telling a compiled file from a model, and reading what it says of itself.
#pragma once

#include "base/module/module_info.h"
#include "base/os/file.h"

namespace wherry {

/// Whether the file is a module or firmware, by its content. Throws if it cannot be read.
bool isCompiled(const Path& path);

/// These work for any target, and run none of the file's code.
ModuleInfo describeModule(const Path& path);
/// Empty if it has none of that name.
std::string readAttachment(const Path& module, const char* name);

} // namespace wherry
