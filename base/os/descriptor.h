// File descriptors: owning one, and waiting on several.
#pragma once

#include <poll.h>
#include <sys/types.h>

#include <chrono>
#include <span>
#include <utility>

namespace wherry {

class Descriptor {
public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() { close(); }

  /// Negative if closed, which poll ignores.
  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  void close();

private:
  int number_;
};

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;
constexpr Deadline kNever = Deadline::max();

/// poll(), resumed after signals. False if the deadline came first.
bool waitFor(std::span<pollfd> watched, Deadline deadline);
bool waitFor(int descriptor, short events, Deadline deadline);

void setBlocking(int descriptor, bool blocking);

/// write(), but a reader that has gone gives EPIPE and no signal, whatever SIGPIPE is set to.
ssize_t writeWithoutSignal(int descriptor, const void* data, size_t bytes);

} // namespace wherry
