// --tuning: from files of records to the answers for one target.
#pragma once

#include "base/module/module_info.h"

namespace wherry::session {

/// Nothing without files. Takes the records for `threads` if there are some, and else those for the
/// most threads. Warns of stale ones, and if there are none.
std::optional<Tuning> readTuning(const std::vector<std::string>& files, const std::string& target,
                                 int threads);

/// Warns of the answers that a module compiled with `tuning` could not follow, or if none applied.
void warnOfUnused(const std::optional<Tuning>& tuning, const ModuleInfo& info);

} // namespace wherry::session
