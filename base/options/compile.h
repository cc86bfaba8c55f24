// What a user can ask of the compiler, apart from the target. Each part of the compiler takes only
// the group that it reads.
#pragma once

#include "base/options/code.h"
#include "base/options/import.h"
#include "base/options/output.h"

namespace wherry {

struct CompileOptions : ImportOptions, CodeOptions, OutputOptions {};

} // namespace wherry
