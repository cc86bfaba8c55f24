// ELF as an ObjectFormat.
#pragma once

#include "compiler/link/object_format.h"

namespace wherry::elf {

void addSuffix(std::vector<Object>& objects, const std::string& suffix);

/// The .so form: a shared object that glibc, musl, bionic and our own loader all accept.
void writeModule(const Parts& parts, std::string_view metadata, const Target& target,
                 const std::string& name, PendingFile& output);

/// The .a and .o forms, which need no runtime, heap or C library.
void writeLibrary(const Parts& parts, const Target& target, const std::string& name, bool asArchive,
                  PendingFile& output);

inline constexpr ObjectFormat kFormat = {addSuffix, writeModule, writeLibrary};

} // namespace wherry::elf
