// Adding to an error what only its caller knows, such as the name of the file that was being read.
#pragma once

#include "base/error.h"

#include <optional>

namespace wherry {

/// Calls `work`, and starts the message of any Error with `context`. It may give that a `kind` too.
auto explaining(std::string_view context, const auto& work, std::optional<ErrorKind> kind = {}) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(kind.value_or(error.kind()), format("{}: {}", context, error.what()), error.hint());
  }
}

} // namespace wherry
