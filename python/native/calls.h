// How a Python call reaches C++ that may take long, and how its keywords become options.
#pragma once

#include "base/error.h"
#include "base/options/option.h"
#include "python/native/native.h"
#include "remote/device.h"

#include <memory>

namespace wherry::python {

/// Does `work` without the GIL, showing its progress, until it ends or a signal's handler raises.
/// Its notes become warnings. An Error becomes the exception for its kind, or else the one named
/// `fallback`. A `workspace`, if any, puts the user's names for their objects in all that is said.
void attend(const char* fallback, const std::function<void()>& work, nb::handle workspace = {});

/// What `work` gives, if anything, when `around` calls it.
template <typename... Parameters>
auto resultOf(const auto& around, const auto& work) {
  using Result = std::invoke_result_t<decltype(work), Parameters...>;
  if constexpr (std::is_void_v<Result>) {
    around(work);
  } else {
    std::optional<Result> result;
    around([&](Parameters... arguments) { result.emplace(work(arguments...)); });
    return std::move(result.value());
  }
}

auto unlocked(const char* fallback, const auto& work, nb::handle workspace = {}) {
  return resultOf([&](const auto& inner) { attend(fallback, inner, workspace); }, work);
}

/// Holds what has a link to a device. That belongs to the process that made it, so a forked child
/// neither uses it nor ends it.
template <typename T>
class Linked {
public:
  /// `make` gives the T, and is attended to.
  Linked(const char* fallback, const auto& make, nb::handle workspace = {}) {
    attend(fallback, [&] { held_.reset(new T(make())); }, workspace);
  }
  Linked(const Linked&) = delete;
  Linked& operator=(const Linked&) = delete;
  ~Linked() {
    if (!isOurs())
      std::ignore = held_.release();
  }

  bool isOurs() const { return generation_ == forkGeneration(); }
  T& get() const {
    if (!isOurs())
      raise("DeviceError", "this connection belongs to the process that this one was forked from",
            "connect again");
    return *held_;
  }

private:
  std::unique_ptr<T> held_;
  unsigned generation_ = forkGeneration();
};

/// The opposite way, for an exception that Python raised under C++.
Error errorOf(const nb::python_error& exception);

/// A str, bytes or path as the system spells it.
std::string encoded(nb::handle text);

/// A mapping or a list of text is several values, and a list of numbers is one.
std::vector<Argument> argumentsOf(const std::string& keyword, nb::handle value);

/// Raises a UsageError for a keyword that `options` lack, or a value that makes no sense. None is
/// as if left out.
void readKeywords(const Options& options, const nb::dict& keywords);

/// How a loaded module runs.
struct Settings : RunOptions {
  explicit Settings(const nb::dict& keywords);

  Given given;
};

/// With the options that `keywords` give.
template <typename Request>
Request requestOf(const nb::dict& keywords, const Path& file = {}) {
  Request request;
  if constexpr (requires { request.file; })
    request.file = file;
  readKeywords(optionsOf(request), keywords);
  return request;
}

/// What a command's --json prints, as dicts and lists.
template <typename Object = nb::dict>
Object objectOf(const std::string& json) {
  return nb::cast<Object>(nb::module_::import_("json").attr("loads")(json));
}

} // namespace wherry::python
