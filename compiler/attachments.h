// What travels with a module besides its code and weights.
#pragma once

#include "compiler/link/metadata.h"
#include "compiler/methods.h"

namespace wherry {

/// Those of the first method's model. It reads no weights, so a damaged tokenizer costs no compile.
Attachments attachmentsOf(const MethodSource& source);
/// Tells them the length to which that method's states can grow, if anything bounds that.
void noteContext(Attachments& attachments, const ModuleInfo& method);

} // namespace wherry
