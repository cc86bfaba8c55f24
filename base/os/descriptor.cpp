#include "base/os/descriptor.h"

#include "base/os/interrupt.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <system_error>

namespace wherry {

void Descriptor::close() {
  if (number_ >= 0)
    ::close(std::exchange(number_, -1));
}

bool waitFor(std::span<pollfd> watched, Deadline deadline) {
  constexpr int kAskEveryMs = 100;
  while (!InterruptScope::interrupted()) {
    int64_t left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    int limit = deadline == kNever ? -1 : std::clamp<int64_t>(left, 0, INT32_MAX);
    bool shortened = InterruptScope::active() && left > kAskEveryMs;
    int ready = poll(watched.data(), watched.size(), shortened ? kAskEveryMs : limit);
    if (ready < 0 && errno != EINTR)
      throw std::system_error(errno, std::generic_category(), "poll");
    if (ready > 0 || (ready == 0 && !shortened))
      return ready > 0;
  }
  return false;
}

bool waitFor(int descriptor, short events, Deadline deadline) {
  pollfd watched = {descriptor, events};
  return waitFor({&watched, 1}, deadline);
}

void setBlocking(int descriptor, bool blocking) {
  int flags = fcntl(descriptor, F_GETFL);
  fcntl(descriptor, F_SETFL, blocking ? flags & ~O_NONBLOCK : flags | O_NONBLOCK);
}

ssize_t writeWithoutSignal(int descriptor, const void* data, size_t bytes) {
  sigset_t brokenPipe, before;
  sigemptyset(&brokenPipe);
  sigaddset(&brokenPipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &brokenPipe, &before);
  ssize_t written = write(descriptor, data, bytes);
  int cause = errno;
  // A write that the reader's leaving cut short raises the signal too.
  if (written != static_cast<ssize_t>(bytes)) {
    timespec now = {};
    sigtimedwait(&brokenPipe, nullptr, &now);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  errno = cause;
  return written;
}

} // namespace wherry
