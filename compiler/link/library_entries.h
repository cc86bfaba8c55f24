// The functions that a library's header declares, written in LLVM IR over wherry_run.
#pragma once

#include "compiler/backend/cpu/machine.h"
#include "compiler/link/library_layout.h"
#include "compiler/program.h"

namespace wherry {

/// Adds the entries, and any weights that they need to the last method's. Returns their names.
std::set<std::string> addLibraryEntries(llvm::Module& module, std::vector<Program>& methods,
                                        const Target& target, const std::string& name);

} // namespace wherry
