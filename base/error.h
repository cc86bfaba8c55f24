// How host-side code fails. An Error is thrown where the cause is known and caught once, at the top
// of a program. LLVM is built without exceptions, so none may leave a callback that LLVM's compiled
// code makes.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>

namespace wherry {

using fmt::format;

/// A failure that the user can act on: `what()` names the thing and the cause, `hint()` the cure.
class Error : public std::runtime_error {
public:
  explicit Error(const std::string& message, std::string hint = {})
      : std::runtime_error(message), hint_(std::move(hint)) {}

  const std::string& hint() const { return hint_; }

  /// "error: ...", then "hint: ..." if there is one, each ending its line.
  std::string report() const;

private:
  std::string hint_;
};

/// A command line that makes no sense, as opposed to work that failed. It gives exit status 2.
class UsageError : public Error {
public:
  using Error::Error;
};

/// A user's text in single quotes, with control characters escaped so that it stays text.
std::string quote(std::string_view text);

} // namespace wherry
