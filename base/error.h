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

/// What callers may branch on. Nothing branches on an error's words.
enum class ErrorKind {
  Failure,      ///< None of the others.
  Usage,        ///< An option is unknown, or makes no sense.
  Compile,      ///< The model cannot be read, or cannot be compiled as was asked.
  NeedsSizes,   ///< It compiles only once some of its free sizes are fixed.
  NeedsValues,  ///< It compiles only once some of its inputs are constants.
  Crash,        ///< The compiler died: a fault of ours, which no other options may hide.
  Module,       ///< The file is no module, or is damaged.
  Incompatible, ///< It is a module for another kind of device.
  Input,        ///< A tensor's name, type, shape or value does not fit the model.
  Device,       ///< The device cannot be reached, has refused a request, or has failed.
  Mismatch,     ///< `check` found a difference.
  Cancelled,
};

/// A failure that the user can act on: `what()` names the thing and the cause, `hint()` the cure.
class Error : public std::runtime_error {
public:
  explicit Error(const std::string& message, std::string hint = {})
      : Error(ErrorKind::Failure, message, std::move(hint)) {}
  Error(ErrorKind kind, const std::string& message, std::string hint = {})
      : std::runtime_error(message), kind_(kind), hint_(std::move(hint)) {}

  ErrorKind kind() const { return kind_; }
  const std::string& hint() const { return hint_; }

  /// "error: ...", then "hint: ..." if there is one, each ending its line.
  std::string report() const;

private:
  ErrorKind kind_;
  std::string hint_;
};

/// A command line that makes no sense, as opposed to work that failed. It gives exit status 2.
class UsageError : public Error {
public:
  explicit UsageError(const std::string& message, std::string hint = {})
      : Error(ErrorKind::Usage, message, std::move(hint)) {}
};

/// A user's text in single quotes, with control characters escaped so that it stays text.
std::string quote(std::string_view text);

} // namespace wherry
