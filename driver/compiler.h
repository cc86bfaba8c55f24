// The compiler, for programs that link no LLVM. Each call starts wherry-compiler as a child, so a
// crash or an abort in LLVM reaches the caller as an Error.
#pragma once

#include "base/module/target_info.h"
#include "driver/cache.h"
#include "driver/message.h"
#include "driver/module_file.h"

namespace wherry::driver {

/// `model`, and those that --method names.
std::vector<Path> modelsOf(const Path& model, const CompileOptions& options);

std::vector<TargetInfo> listTargets();
/// `text` is as for -t.
TargetInfo describeTarget(const std::string& text);

std::vector<TensorInfo> describeInputs(const Path& model, const CompileOptions& options);
ModuleInfo describe(const Path& model, const CompileOptions& options);

struct Compiled {
  CacheEntry entry; ///< The file lasts as long as this does.
  Path path;
  ModuleInfo info;
};

/// Compiles to a module or to firmware, unless the cache has the result already.
Compiled compileCached(const Path& model, const TargetInfo& target, const CompileOptions& options,
                       Form form);

/// For what is not worth a place in the cache. Replaces `output` only if all goes well.
ModuleInfo compile(const Path& model, const TargetInfo& target, const CompileOptions& options,
                   Form form, const Path& output);

/// What the reference evaluator says of a run. `options` are those that it was compiled with.
Verdict judge(const Path& model, const CompileOptions& options, Evidence evidence);

} // namespace wherry::driver
