#include "remote/transports/child.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

namespace wherry::remote {
namespace {

using namespace std::chrono_literals;

constexpr size_t kLogBytes = 2048;
constexpr int kPipeBytes = 1 << 20;

class ChildStream final : public Stream {
public:
  ChildStream(std::string name, const Command& command, bool ownGroup, std::string hint)
      : name_(std::move(name)), hint_(std::move(hint)),
        child_(command, {.ownGroup = ownGroup, .ignoresInterrupt = true}) {
    // Large tensors pass in fewer turns. If the system refuses, they are only slower.
    fcntl(child_.input.get(), F_SETPIPE_SZ, kPipeBytes);
    fcntl(child_.output.get(), F_SETPIPE_SZ, kPipeBytes);
  }

  size_t read(std::span<std::byte> bytes, Deadline deadline) override {
    while (await(child_.output, POLLIN, deadline)) {
      ssize_t got = ::read(child_.output.get(), bytes.data(), bytes.size());
      if (got > 0)
        return got;
      if (got == 0 || (errno != EAGAIN && errno != EINTR))
        failEnded();
    }
    return 0;
  }

  size_t write(std::span<const std::byte> bytes, Deadline deadline) override {
    do {
      ssize_t written = writeWithoutSignal(child_.input.get(), bytes.data(), bytes.size());
      if (written > 0)
        return written;
      if (errno != EAGAIN && errno != EINTR)
        failEnded();
    } while (await(child_.input, POLLOUT, deadline));
    return 0;
  }

  std::string takeLog() override {
    for (int i = 0; i < 64 && readLog(); ++i) {
    }
    return std::exchange(log_, {});
  }

private:
  /// Keeps reading the log meanwhile, or a child that fills that pipe would stop.
  bool await(const Descriptor& pipe, short events, Deadline deadline) {
    do {
      pollfd watched[] = {{pipe.get(), events}, {child_.errors.get(), POLLIN}};
      if (!waitFor(watched, deadline))
        break;
      if (watched[1].revents)
        readLog();
      if (watched[0].revents)
        return true;
    } while (Clock::now() < deadline);
    return false;
  }

  bool readLog() {
    char block[4096];
    ssize_t got = ::read(child_.errors.get(), block, sizeof block);
    if (got == 0)
      child_.errors.close();
    if (got <= 0)
      return false;
    log_.append(block, got);
    log_.erase(0, log_.size() - std::min(log_.size(), kLogBytes));
    return true;
  }

  [[noreturn]] void failEnded() {
    std::optional<ExitStatus> status = child_.wait(2s);
    if (!status)
      throw LinkError(format("{} closed its standard streams", name_), hint_);
    std::string hint = hintAfter(*status);
    throw LinkError(format("{} {}", name_, status->text()), hint.empty() ? hint_ : hint);
  }

  std::string name_, hint_;
  Process child_;
  std::string log_;
};

} // namespace

std::unique_ptr<Stream> startServer(std::string name, const Command& command, bool ownGroup,
                                    std::string hint) {
  return std::make_unique<ChildStream>(std::move(name), command, ownGroup, std::move(hint));
}

std::string hintAfter(const ExitStatus& status) {
  // Through ssh or adb, a signal arrives as the status that the device's shell makes of it.
  switch (status.signal ? status.signal : status.code - 128) {
  case SIGSEGV:
  case SIGBUS:
  case SIGILL:
  case SIGFPE:
  case SIGTRAP:
    return "the module crashed; compile it again in case the file is damaged, and if it still "
           "crashes, report that with the model";
  case SIGKILL: return "if nobody killed it, the device ran out of memory";
  default: return {};
  }
}

} // namespace wherry::remote
