#include "remote/transports/simulator_pty.h"

#include "base/os/file.h"
#include "remote/transports/child.h"

#include <fcntl.h>
#include <termios.h>

namespace wherry::remote {
namespace {

using namespace std::chrono_literals;

constexpr size_t kLogBytes = 2048;
/// How long the simulator's own output may go unread.
constexpr auto kTick = 20ms;

class PtyStream final : public Stream {
public:
  explicit PtyStream(const std::function<Command(const std::string&)>& commandFor)
      : link_(folder_.path() / "pty") {
    Command command = commandFor(link_);
    console_ = startServer(quote(command[0]), command, /*ownGroup=*/true);
  }

  size_t read(std::span<std::byte> bytes, Deadline deadline) override {
    return transfer([&](Deadline soon) { return line_->read(bytes, soon); }, deadline);
  }

  size_t write(std::span<const std::byte> bytes, Deadline deadline) override {
    return transfer([&](Deadline soon) { return line_->write(bytes, soon); }, deadline);
  }

  std::string takeLog() override { return std::exchange(printed_, {}) + console_->takeLog(); }

private:
  template <typename Move>
  size_t transfer(const Move& move, Deadline deadline) {
    do {
      Deadline soon = std::min(deadline, Clock::now() + kTick);
      listen(opened() ? Clock::now() : soon);
      try {
        if (size_t moved = line_ ? move(soon) : 0)
          return moved;
      } catch (const LinkError&) {
        listen(Clock::now() + 2s); // If the simulator has ended, this says how.
        throw;
      }
    } while (Clock::now() < deadline);
    return 0;
  }

  bool opened() {
    Descriptor terminal(line_ ? -1
                              : open(link_.c_str(), O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
    if (termios settings; terminal && tcgetattr(terminal.get(), &settings) == 0) {
      cfmakeraw(&settings);
      tcsetattr(terminal.get(), TCSANOW, &settings);
      line_.emplace(std::move(terminal));
    }
    return line_.has_value();
  }

  /// Keeps the end of what the simulator prints until then. Throws if it ends.
  void listen(Deadline until) {
    char block[1 << 16];
    do {
      printed_.append(block, console_->read(std::as_writable_bytes(std::span(block)), until));
      printed_.erase(0, printed_.size() - std::min(printed_.size(), kLogBytes));
    } while (Clock::now() < until);
  }

  TemporaryFolder folder_;
  Path link_;
  std::unique_ptr<Stream> console_;
  std::optional<DescriptorStream> line_;
  std::string printed_;
};

} // namespace

std::unique_ptr<Stream> startOnPty(const std::function<Command(const std::string&)>& commandFor) {
  return std::make_unique<PtyStream>(commandFor);
}

} // namespace wherry::remote
