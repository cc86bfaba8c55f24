// What the compiler can be asked to do. Each throws an Error that is fit to show the user.
#pragma once

#include "base/module/module_info.h"
#include "base/options/compile.h"
#include "compiler/target/target.h"

namespace wherry {

/// Compiles `model`, and replaces `output` only if that succeeds.
ModuleInfo compile(const Path& model, const Target& target, const CompileOptions& options,
                   Form form, const Path& output);

/// The model's inputs, outputs and multiply-adds.
ModuleInfo describe(const Path& model, const CompileOptions& options);

/// The model's inputs alone, which are known even if its nodes cannot be compiled at those shapes.
std::vector<TensorInfo> describeInputs(const Path& model, const CompileOptions& options);

} // namespace wherry
