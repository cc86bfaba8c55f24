// Notes and progress on standard error, and Ctrl-C, while a command works.
#pragma once

#include <atomic>
#include <csignal>
#include <functional>
#include <string>

namespace wherry {

/// While one lives, Ctrl-C is only noted. A second one ends the program.
class CtrlC {
public:
  CtrlC();
  CtrlC(const CtrlC&) = delete;
  CtrlC& operator=(const CtrlC&) = delete;
  ~CtrlC() { sigaction(SIGINT, &before_, nullptr); }

  static bool happened() { return happened_; }

private:
  static inline std::atomic<bool> happened_ = false;
  struct sigaction before_ = {};
};

/// Meanwhile Ctrl-C cancels the work, so that it cleans up.
void attend(const std::function<void()>& work);

template <typename Result, typename Request>
Result attend(Result (*call)(const Request&), const Request& request) {
  Result result;
  attend([&] { result = call(request); });
  return result;
}

} // namespace wherry
