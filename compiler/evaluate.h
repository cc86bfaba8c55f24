// What the reference evaluator says of a model, for `check`, tuning and self-tests.
#pragma once

#include "base/module/evidence.h"
#include "base/options/compile.h"

namespace wherry {

/// `options` are those that the model was compiled with.
Verdict judge(const Path& model, const CompileOptions& options, const Evidence& evidence);

} // namespace wherry
