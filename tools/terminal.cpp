#include "tools/terminal.h"

#include "driver/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

namespace wherry {
namespace {

std::atomic<bool> interrupted = false;

void printNote(Level level, const std::string& text) {
  const char* label = level == Level::Note ? "note: " : level == Level::Warning ? "warning: " : "";
  std::fputs((label + text + "\n").c_str(), stderr);
}

void showProgress(const std::string& line) {
  // A line that wrapped could not be wiped.
  winsize size = {};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  std::fputs(fmt::format("\r\x1b[K{:.{}}", line, size.ws_col ? size.ws_col - 1 : 79).c_str(),
             stderr);
}

} // namespace

void attend(const std::function<void()>& work) {
  struct sigaction action = {}, before = {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, &before);
  watch({printNote, isatty(STDERR_FILENO) ? showProgress : nullptr,
         [] { return interrupted.load(); }},
        work);
  sigaction(SIGINT, &before, nullptr);
}

int printJson(const std::string& json) {
  fmt::print("{}\n", json);
  return 0;
}

} // namespace wherry
