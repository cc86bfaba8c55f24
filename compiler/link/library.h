// The .a and .o forms, which need no runtime, heap or C library.
#pragma once

#include "compiler/link/linker.h"

namespace wherry {

/// Writes one object, alone or in an archive, in which no symbol but the entries is global.
void writeLibrary(const Parts& parts, const Target& target, const std::string& name, bool asArchive,
                  PendingFile& output);

} // namespace wherry
