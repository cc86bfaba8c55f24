// The manifest's element types in DLPack's terms.
#pragma once

#include "runtime/text.h"

#include <wherry/runtime.h>

namespace wherry::runtime {

/// Has no bits if `type` is none of abi.h's.
DLDataType toDlpack(uint32_t type);

bool sameType(DLDataType left, DLDataType right);

/// "float32", as NumPy would say.
void addTypeName(Text& text, DLDataType type);

} // namespace wherry::runtime
