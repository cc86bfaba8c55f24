#include "remote/network/worker.h"

#include "remote/transports/child.h"
#include "remote/transports/transport.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>

namespace wherry::remote {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 100ms;
/// For a worker whose client has gone to remove its unfinished files.
constexpr auto kGrace = 500ms;

[[noreturn]] void failToStart() {
  throw Error(format("the server cannot start a worker: {}", std::strerror(errno)));
}

/// A worker's standard error. It is a file so that the worker can quote it in its own errors.
class WorkerLog {
public:
  WorkerLog() : file_(memfd_create("wherry-log", MFD_CLOEXEC)) {
    if (!file_ || fcntl(file_.get(), F_SETFL, O_APPEND) != 0)
      failToStart();
  }

  int descriptor() const { return file_.get(); }

  std::string tail() const {
    std::string text(2048, 0);
    off_t start = std::max<off_t>(0, size() - static_cast<off_t>(text.size()));
    text.resize(std::max<ssize_t>(0, pread(file_.get(), text.data(), text.size(), start)));
    return text;
  }

  void trim() {
    if (size() < 1 << 20)
      return;
    std::string kept = tail();
    if (ftruncate(file_.get(), 0) == 0)
      writeWithoutSignal(file_.get(), kept.data(), kept.size());
  }

private:
  off_t size() const { return lseek(file_.get(), 0, SEEK_END); }

  Descriptor file_;
};

/// Bytes on their way in one direction.
class Pump {
public:
  Pump(Stream& from, Stream& to) : from_(from), to_(to), buffer_(1 << 16) {}

  bool holding() const { return !held_.empty(); }
  bool ended() const { return ended_; }

  /// Never waits. True if it moved anything.
  bool step() {
    try {
      size_t got = holding() || ended_ ? 0 : from_.read(buffer_, Clock::now());
      if (got > 0)
        held_ = std::span(buffer_).first(got);
      size_t written = holding() ? to_.write(held_, Clock::now()) : 0;
      held_ = held_.subspan(written);
      return got + written > 0;
    } catch (const LinkError&) {
      held_ = {};
      ended_ = true;
      return false;
    }
  }

private:
  Stream &from_, &to_;
  std::vector<std::byte> buffer_;
  std::span<std::byte> held_;
  bool ended_ = false;
};

/// Until the client hangs up, or the worker has ended and its last words are sent.
void carry(Stream& client, int socket, DescriptorStream& worker, WorkerLog& log) {
  Pump up(client, worker), down(worker, client);
  for (Deadline tick = Clock::now(); !down.ended();) {
    if (Clock::now() >= tick) {
      log.trim();
      tick = Clock::now() + kTick;
    }
    bool moved = up.step();
    if (down.step() || moved || down.ended())
      continue;
    if (up.ended())
      shutdown(worker.descriptor(), SHUT_WR);
    auto events = [](const Pump& reading, const Pump& writing) {
      return (reading.holding() || reading.ended() ? 0 : POLLIN) |
             (writing.holding() ? POLLOUT : 0);
    };
    short ofWorker = events(down, up);
    pollfd watched[] = {{socket, static_cast<short>(events(up, down) | POLLRDHUP)},
                        {ofWorker ? worker.descriptor() : -1, ofWorker}};
    waitFor(watched, tick);
    if (watched[0].revents & (POLLRDHUP | POLLHUP | POLLERR))
      return;
  }
}

} // namespace

void superviseWorker(Link& client, bool encrypted, const Command& command) {
  WorkerLog log;
  int ends[2] = {-1, -1};
  if (encrypted && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    failToStart();
  Descriptor ours(ends[0]), theirs(ends[1]);
  int streams = encrypted ? theirs.get() : client.socket;
  Process worker(command, {streams, streams, log.descriptor(), /*ownGroup=*/true});
  theirs.close();

  if (encrypted) {
    DescriptorStream inner(std::move(ours));
    carry(client.connection.stream(), client.socket, inner, log);
  } else {
    while (!waitFor(client.socket, POLLRDHUP, Clock::now() + kTick) && !worker.wait(0ms))
      log.trim();
  }
  std::optional<ExitStatus> status = worker.wait(kGrace);
  if (!status || status->ok())
    return;
  logLine(format("the worker for {} {}", client.peer.text(), status->text()));
  Error error("the worker process " + status->text(), hintAfter(*status));
  client.connection.send(Message::error(error, /*fatal=*/true, log.tail()));
}

void relayToDevice(const std::string& on, const Path& tokenFile) {
  Connection client("the client", std::make_unique<DescriptorStream>(Descriptor(STDIN_FILENO)));
  // The client says how long is too long: when it hangs up, the server ends this process.
  try {
    Connection device(printable(on), openStream(on, {.tokenFile = tokenFile}));
    device.patience = Connection::Duration::max();
    for (;;) {
      client.patience = Connection::Duration::max();
      client.receive();
      client.patience = std::chrono::seconds(kStallSeconds);
      client.forward(device);
      for (bool done = false; !done; device.forward(client))
        done = endsReply(device.receive());
    }
  } catch (const Error& error) {
    client.sendLastWords(error);
  }
}

} // namespace wherry::remote
