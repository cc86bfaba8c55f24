// What travels with a module besides its code and weights.
#pragma once

#include "compiler/link/metadata.h"
#include "compiler/methods.h"

namespace wherry {

/// Those of the first method's model. It reads no weights, so a damaged tokenizer costs no compile.
Attachments attachmentsOf(const MethodSource& source);

} // namespace wherry
