#include "tools/terminal.h"

#include "driver/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

namespace wherry {
namespace {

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

CtrlC::CtrlC() {
  struct sigaction action = {};
  action.sa_handler = [](int) { happened_ = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  happened_ = false;
  sigaction(SIGINT, &action, &before_);
}

void attend(const std::function<void()>& work) {
  CtrlC noted;
  watch({printNote, isatty(STDERR_FILENO) ? showProgress : nullptr, CtrlC::happened}, work);
}

} // namespace wherry
