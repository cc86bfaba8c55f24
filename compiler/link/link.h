// The last stage: a Program becomes the file that the user asked for.
#pragma once

#include "base/module/module_info.h"
#include "base/options/output.h"
#include "compiler/link/linker.h"
#include "compiler/program.h"
#include "compiler/target/target.h"

namespace wherry {

/// Generates code for `program` and writes it in `form`, replacing `output` (and for an archive or
/// object, the header beside it) only if all goes well. Returns `program.info` with `codeBytes` and
/// `stackBytes` measured.
ModuleInfo writeProgram(Program program, const Target& target, const OutputOptions& options,
                        Form form, const Path& output);

/// The two halves of that for a module, between which variants come together. The first measures
/// the code too, and the second points into the program's weights.
std::vector<Object> generateCode(Program& program, const Target& target, const Path& dumpFolder);
DataSection weightsSection(const Program& program, const Target& target);

} // namespace wherry
