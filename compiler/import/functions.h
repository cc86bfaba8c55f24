// --custom: the operators that call the user's C functions.
#pragma once

#include "base/compile_options.h"

namespace wherry {

/// The distinct functions, in the order of wherry_call::functions.
std::vector<std::string> functionsOf(const CompileOptions& options);

int64_t numberOf(const Function& function, const CompileOptions& options);

/// An operator that Wherry does not have, which a cut or a function can get round.
class UnknownOperator : public Error {
  using Error::Error;
};

} // namespace wherry
