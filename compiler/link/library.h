// The .a and .o forms: one function, NAME_run, that needs no runtime, heap or C library.
#pragma once

#include "base/module_info.h"
#include "compiler/link/linker.h"

namespace wherry {

/// What the arena, and the weights, must be aligned to.
int64_t arenaAlignment(const Target& target);

/// What NAME_run returns, beside the statuses of abi.h, if its arena is not aligned.
constexpr int kMisalignedArena = -1;

/// Adds `int NAME_run(void* arena, inputs..., outputs...)` over wherry_run, and returns its name.
/// Every shape in `info` is static.
std::string addLibraryEntry(llvm::Module& module, const ModuleInfo& info, const Target& target,
                            const std::string& name);

/// Writes one object, alone or in an archive, in which no symbol but the entry is global.
void writeLibrary(const Parts& parts, const Target& target, const std::string& name, bool asArchive,
                  PendingFile& output);

} // namespace wherry
