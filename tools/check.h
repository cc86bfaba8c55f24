// The forms of `check` that compare only outputs. Each throws if it finds a difference.
#pragma once

#include "tools/findings.h"

namespace wherry {

struct CheckFlags {
  JobFlags job;
  Path expect;
  std::vector<std::string> actual;
  Tolerance tolerance;
  bool json = false;
};

/// --actual: outputs that were dumped somewhere else. It compiles and runs nothing.
void checkDump(const CheckFlags& flags);

/// -i FOLDER
void checkDataSet(const CheckFlags& flags, const Path& folder);

} // namespace wherry
