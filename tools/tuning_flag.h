// --tuning: from files of records to the answers for one target.
#pragma once

#include "base/module/module_info.h"
#include "tools/command_line.h"

namespace wherry {

class TuningFlag {
public:
  void declare(CommandLine& line);
  bool given() const { return !files_.empty(); }

  /// Nothing without the flag. Takes the records for `threads` if there are some, and else those
  /// for the most threads. Warns of stale ones, and if there are none.
  std::optional<Tuning> read(const std::string& target, std::optional<int> threads = {}) const;

private:
  std::vector<std::string> files_;
};

/// Warns of the answers that a module compiled with `tuning` could not follow, or if none applied.
void warnOfUnused(const std::optional<Tuning>& tuning, const ModuleInfo& info);

} // namespace wherry
