// Reads and checks a module's notes, before any of its code is loaded.
#pragma once

#include "runtime/device.h"
#include "runtime/module.h"

namespace wherry::runtime {

/// Checks all of a manifest but its entries for tensors.
wherry_status checkFormat(Bytes note, Report& report);

/// `note` has passed checkFormat, here and below.
Needs needsOf(const ElfFile& elf, Bytes note);

/// Makes a module that has its tables and no code. Whether or not this succeeds, `module` is the
/// caller's to release.
wherry_status readManifest(const ElfFile& elf, Bytes note, wherry_module*& module, Report& report);

} // namespace wherry::runtime
