// The last stage: a Program becomes the file that the user asked for.
#pragma once

#include "base/compile_options.h"
#include "base/module_info.h"
#include "compiler/program.h"
#include "compiler/target/target.h"

namespace wherry {

/// Generates code for `program` and writes it in `form`, replacing `output` (and for an archive or
/// object, the header beside it) only if all goes well. Returns `program.info` with `codeBytes` and
/// `stackBytes` measured.
ModuleInfo writeProgram(Program program, const Target& target, const CompileOptions& options,
                        Form form, const Path& output);

} // namespace wherry
