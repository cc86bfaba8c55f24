#include "driver/progress.h"

#include "base/error.h"
#include "base/os/interrupt.h"

#include <fmt/format.h>

#include <chrono>
#include <utility>
#include <vector>

namespace wherry {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kQuietAtFirst = 1s;
constexpr auto kLeastPause = 100ms;

struct Watch;
thread_local Watch* current = nullptr;
thread_local std::vector<std::string> steps;

struct Watch {
  const Watcher& watcher;
  Watch* outer = std::exchange(current, this);
  Clock::time_point start = Clock::now(), due = start + kQuietAtFirst;
  std::string shown;

  void show(const std::string& line) {
    if (watcher.progress && line != shown)
      watcher.progress(shown = line);
  }
  ~Watch() {
    show("");
    current = outer;
  }
};

bool tick() {
  if (Clock::time_point now = Clock::now(); now >= current->due && !steps.empty()) {
    current->due = now + kLeastPause;
    current->show(format("{} ({} s)", fmt::join(steps, ": "), (now - current->start) / 1s));
  }
  return current->watcher.cancelled && current->watcher.cancelled();
}

void stopIfCancelled() {
  if (InterruptScope::interrupted())
    throw Error(ErrorKind::Cancelled, "interrupted");
}

} // namespace

void watch(const Watcher& watcher, const std::function<void()>& work) {
  Watch watch{watcher};
  InterruptScope scope(tick);
  try {
    work();
  } catch (const Error& error) {
    // Ctrl-C ends our children too, and waits end as though their time had run out.
    if (error.kind() != ErrorKind::Cancelled)
      stopIfCancelled();
    throw;
  }
}

void wipeProgress() {
  if (current)
    current->show("");
}

void tell(Level level, const std::string& text) {
  wipeProgress();
  if (current && current->watcher.note)
    current->watcher.note(level, text);
}

Step::Step(std::string text) : depth_(steps.size()) {
  stopIfCancelled();
  steps.push_back(std::move(text));
}

Step::~Step() { steps.resize(depth_); }

void Step::update(std::string text) {
  steps[depth_] = std::move(text);
  stopIfCancelled();
}

} // namespace wherry
