// Device-side code that the compiler carries inside itself as bitcode, and compiles for each target
// as it is needed. That is why no target needs a library or a toolchain of its own.
#pragma once

#include "compiler/backend/cpu/machine.h"

namespace wherry {

enum class Bitcode { Routines, Firmware, Judge };

std::unique_ptr<llvm::Module> loadBitcode(Bitcode which, Machine& machine);

/// An object that defines, hidden, every routine that `objects` call and all that those call in
/// turn. Symbols that are not routines are left for the linker.
Object compileRoutines(Machine& machine, const std::vector<Object>& objects);

} // namespace wherry
