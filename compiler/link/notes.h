// The ELF notes of abi.h.
#pragma once

#include "base/module/module_info.h"
#include "compiler/target/target.h"

namespace wherry {

/// Each is a whole note: header, owner and contents.
std::string manifestNote(const ModuleInfo& info, const Target& target);
std::string variantNote(const ModuleInfo& info, const Target& target);
std::string variantNote(const std::string& module);
/// Those of the states and the functions.
std::string instanceNotes(const ModuleInfo& info);
std::string stackNote(const ModuleInfo& info);
std::string descriptionNote(const ModuleInfo& info);

} // namespace wherry
