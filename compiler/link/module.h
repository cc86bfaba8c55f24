// The .so form: a shared object that glibc, musl, bionic and our own loader all accept.
#pragma once

#include "base/module/module_info.h"
#include "base/options/output.h"
#include "compiler/link/linker.h"

namespace wherry {

/// `variants` are the notes of any.
void writeModule(const Parts& parts, const ModuleInfo& info, const Target& target,
                 const OutputOptions& options, PendingFile& output,
                 const std::string& variants = {});

} // namespace wherry
