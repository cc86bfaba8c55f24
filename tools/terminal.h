// Notes and progress on standard error, and Ctrl-C, while a command works.
#pragma once

#include <functional>
#include <string>

namespace wherry {

/// Meanwhile Ctrl-C cancels the work, so that it cleans up, and a second one ends the program.
void attend(const std::function<void()>& work);

template <typename Result, typename Request>
Result attend(Result (*call)(const Request&), const Request& request) {
  Result result;
  attend([&] { result = call(request); });
  return result;
}

/// Gives the exit status.
int printJson(const std::string& json);

} // namespace wherry
