// How a Python call reaches C++ that may take long, and how its keywords become options.
#pragma once

#include "base/error.h"
#include "base/options/option.h"
#include "python/native/native.h"

#include <memory>

namespace wherry::python {

/// Does `work` without the GIL, showing its progress, until it ends or a signal's handler raises.
/// Its notes become warnings. An Error becomes the exception for its kind, or else the one named
/// `fallback`. A `workspace`, if any, puts the user's names for their objects in all that is said.
void attend(const char* fallback, const std::function<void()>& work, nb::handle workspace = {});

template <typename Work>
auto unlocked(const char* fallback, Work work, nb::handle workspace = {}) {
  std::optional<std::invoke_result_t<Work>> result;
  attend(fallback, [&] { result.emplace(work()); }, workspace);
  return std::move(*result);
}

/// The opposite way, for an exception that Python raised under C++.
Error errorOf(const nb::python_error& exception);

/// A str, bytes or path as the system spells it.
std::string encoded(nb::handle text);

/// A mapping or a list of text is several values, and a list of numbers is one.
std::vector<Argument> argumentsOf(const std::string& keyword, nb::handle value);

/// Raises a UsageError for a keyword that `options` lack, or a value that makes no sense. None is
/// as if left out.
void readKeywords(const Options& options, const nb::dict& keywords);

/// What a command's --json prints, as dicts and lists.
nb::object objectOf(const std::string& json);

} // namespace wherry::python
