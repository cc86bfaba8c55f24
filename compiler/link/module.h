// The .so form: a shared object that glibc, musl, bionic and our own loader all accept.
#pragma once

#include "base/module_info.h"
#include "compiler/link/linker.h"

namespace wherry {

/// `name` goes into the soname.
void writeModule(const Parts& parts, const ModuleInfo& info, const Target& target,
                 const std::string& name, PendingFile& output);

} // namespace wherry
