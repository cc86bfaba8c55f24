// What generated objects need: symbols from elsewhere, bytes of code, and stack.
#pragma once

#include "compiler/backend/cpu/machine.h"

#include <span>

namespace wherry {

/// The symbols that `objects` use and none of them defines, apart from weak ones.
std::set<std::string> undefinedSymbols(std::span<const Object> objects);

/// The bytes of instructions and of the constants beside them.
int64_t codeBytes(std::span<const Object> objects);

/// The most stack that a call of any function in `objects` can use, not counting what it calls
/// through pointers that it was given.
int64_t stackBytes(std::span<const Object> objects, const Target& target);

} // namespace wherry
