#include "remote/network/link.h"

#include "remote/network/owner.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <thread>

namespace wherry::remote {
namespace {

using namespace std::chrono_literals;

constexpr auto kAdmissionLimit = 5s;
constexpr size_t kLobbySize = 256;

const char* programOf(Service service) {
  return service == Service::Device ? "wherry-server" : "wherry tracker";
}

/// Closing a socket with bytes unread resets it, and the peer might never read why.
void linger(int socket) {
  shutdown(socket, SHUT_WR);
  Deadline deadline = Clock::now() + 1s;
  char ignored[4096];
  for (int reads = 0; reads < 16 && waitFor(socket, POLLIN, deadline); ++reads)
    if (recv(socket, ignored, sizeof ignored, MSG_DONTWAIT) <= 0)
      return;
}

void prepareProcess() {
  for (int number : {SIGINT, SIGTERM})
    signal(number, [](int) { _exit(0); });
  signal(SIGPIPE, SIG_IGN);
  if (rlimit files; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 16384));
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

} // namespace

Link dial(const std::string& name, const Address& address, Service service,
          const std::optional<Token>& token) {
  Descriptor socket = connectTo(
      address, name,
      format("start `{}` there; other machines reach it only if it has --listen and a token",
             programOf(service)));
  int number = socket.get();
  Deadline deadline = Clock::now() + std::chrono::seconds(kStallSeconds);
  std::unique_ptr<Stream> stream;
  try {
    stream = token ? token->connect(std::move(socket), deadline)
                   : std::make_unique<DescriptorStream>(std::move(socket));
  } catch (const LinkError& error) {
    throw Error(ErrorKind::Device, format("cannot connect to {}: {}", name, error.what()),
                error.hint());
  }
  Link link = {{name, std::move(stream)}, number, peerAddress(number)};
  link.connection.deadline = deadline;
  link.connection.call(Message(Kind::Greet).u32(kProtocolVersion).u32(static_cast<int>(service)));
  // Only now is the other end sure to be accepted, and so to have an owner. It has heard no secret.
  if (!token && !peerIsThisUser(number))
    throw Error(ErrorKind::Device,
                format("{} has no token, and is not run by this user on this machine", name),
                format("start your own `{}` on another port, or give both ends the same token, in "
                       "WHERRY_TOKEN",
                       programOf(service)));
  link.connection.expectOurVersion();
  link.connection.finish();
  link.connection.deadline = kNever;
  return link;
}

void logLine(std::string_view text) {
  std::string line = printable(text) + "\n";
  writeWithoutSignal(STDERR_FILENO, line.data(), line.size());
}

Listener::Listener(const Address& address, Service service, std::optional<Token> token)
    : socket_(bindTo(address)), address_(localAddress(socket_.get())), service_(service),
      token_(std::move(token)) {
  if (!token_ && !address_.isLoopback())
    throw Error(
        format("listening on {} needs a token, as other machines could reach it", address.text()),
        "set WHERRY_TOKEN or give --token-file; `openssl rand -hex 32` makes a token");
  if (listen(socket_.get(), SOMAXCONN) != 0)
    throw Error(format("cannot listen on {}: {}", address.text(), std::strerror(errno)));
}

void Listener::serve(int capacity, const std::function<void(Link&)>& handler) {
  prepareProcess();
  room_ = capacity;
  std::string line = format("listening on {}\n", address_.text());
  writeWithoutSignal(STDOUT_FILENO, line.data(), line.size());
  for (;;) {
    Descriptor socket = acceptFrom(socket_.get());
    Descriptor copy(fcntl(socket.get(), F_DUPFD_CLOEXEC, 3));
    std::unique_lock lock(mutex_);
    if (!copy || evicted_.size() >= kLobbySize) {
      lock.unlock();
      std::this_thread::sleep_for(10ms); // Out of descriptors or threads, until some peer goes.
      continue;
    }
    // Peers that say nothing must not keep out one that has the token, so the oldest makes way.
    if (lobby_.size() >= kLobbySize) {
      shutdown(lobby_.front().get(), SHUT_RDWR);
      lobby_.front().close();
      evicted_.splice(evicted_.end(), lobby_, lobby_.begin());
    }
    auto place = lobby_.insert(lobby_.end(), std::move(copy));
    try {
      std::thread(&Listener::attend, this, std::move(socket), place, std::cref(handler)).detach();
    } catch (const std::system_error&) {
      lobby_.erase(place);
    }
  }
}

Link Listener::admit(Descriptor socket) {
  Deadline deadline = Clock::now() + kAdmissionLimit;
  int number = socket.get();
  Address peer = peerAddress(number);
  unsigned char first = 0;
  if (!waitFor(number, POLLIN, deadline) || recv(number, &first, 1, MSG_PEEK | MSG_DONTWAIT) != 1)
    throw Error("it said nothing");
  bool tls = first == kTlsHandshakeRecord;
  Link link = {{"the client", tls && token_
                                  ? token_->accept(std::move(socket), deadline)
                                  : std::make_unique<DescriptorStream>(std::move(socket))},
               number,
               peer};
  Connection& connection = link.connection;
  connection.deadline = deadline;
  connection.maxBody = kMaxSmallBody;
  try {
    if (token_ && !tls)
      throw Error("the token is wrong: this end requires one, and none was given",
                  "set WHERRY_TOKEN, or give --token-file");
    if (tls && !token_)
      throw Error("this end has no token, so it does not speak TLS");
    if (connection.receive() != Kind::Greet)
      throw Error("the first request must be Greet");
    uint32_t version = connection.u32();
    auto service = static_cast<Service>(connection.u32());
    connection.finish();
    if (!token_ && !peerIsThisUser(number))
      throw Error("it has no token, so it serves only the user who started it",
                  "to share it, give both ends the same token, in WHERRY_TOKEN");
    if (version != kProtocolVersion)
      throw Error(ErrorKind::Incompatible,
                  format("it speaks version {} of Wherry's protocol, and the client version {}",
                         kProtocolVersion, version),
                  "use one release at both ends");
    if (connection.hasBuffered())
      throw Error("the client did not wait for the reply to Greet");
    if (service != service_)
      throw Error(format("what listens there is `{}`", programOf(service_)),
                  service_ == Service::Device ? "reach it with --on tcp://HOST:PORT"
                                              : "reach it with --on tracker://HOST:PORT/KEY");
  } catch (const Error& error) {
    connection.sendLastWords(error);
    throw;
  }
  connection.deadline = kNever;
  return link;
}

void Listener::attend(Descriptor socket, Lobby::iterator place,
                      const std::function<void(Link&)>& handler) {
  Address peer = peerAddress(socket.get());
  std::optional<Link> link;
  try {
    link = admit(std::move(socket));
  } catch (const std::exception& error) {
    noteRefusal(format("refused {}: {}", peer.text(), error.what()));
  }
  std::unique_lock lock(mutex_);
  if (Descriptor copy(link ? -1 : fcntl(place->get(), F_DUPFD_CLOEXEC, 3)); copy) {
    lock.unlock();
    linger(copy.get());
    lock.lock();
  }
  (*place ? lobby_ : evicted_).erase(place);
  if (!link)
    return;
  bool fits = --room_ >= 0;
  lock.unlock();
  try {
    if (!fits)
      throw Error("it has as many connections as it allows", "try again when some have ended");
    link->connection.send(Message(Kind::Ok).u32(kProtocolVersion));
    handler(*link);
  } catch (const Error& error) {
    link->connection.sendLastWords(error);
  } catch (const std::exception& error) {
    link->connection.sendLastWords(Error(error.what()));
  }
  lock.lock();
  ++room_;
}

/// At most a line a second, so that strangers cannot fill the disk.
void Listener::noteRefusal(const std::string& why) {
  std::unique_lock lock(mutex_);
  if (Clock::now() < quietUntil_)
    return;
  quietUntil_ = Clock::now() + 1s;
  lock.unlock();
  logLine(why);
}

} // namespace wherry::remote
