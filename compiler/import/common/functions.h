// --custom: the operators that call the user's C functions.
#pragma once

#include "base/options/import.h"

namespace wherry {

/// The distinct functions, in the order of wherry_call::functions.
std::vector<std::string> functionsOf(const ImportOptions& options);

int64_t numberOf(const Function& function, const ImportOptions& options);

/// An operator that Wherry does not have, which a cut or a function can get round.
class UnknownOperator : public Error {
  using Error::Error;
};

} // namespace wherry
