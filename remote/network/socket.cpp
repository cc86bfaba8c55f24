#include "remote/network/socket.h"

#include "base/error.h"
#include "remote/protocol.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <memory>

namespace wherry::remote {
namespace {

constexpr std::chrono::seconds kConnectLimit{5};

using Candidates = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

Candidates resolve(const Address& address) {
  addrinfo wanted = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *found = nullptr;
  if (int status =
          getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &wanted, &found))
    throw Error(ErrorKind::Device,
                format("cannot find the host of {}: {}", address.text(), gai_strerror(status)),
                "check its spelling, or give its IP address");
  return {found, freeaddrinfo};
}

void setOption(const Descriptor& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof value);
}

void tune(const Descriptor& socket) {
  setOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  setOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  setOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, kStallSeconds / 2);
  setOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, 1);
  setOption(socket, IPPROTO_TCP, TCP_KEEPCNT, kStallSeconds / 2);
  setOption(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, kStallSeconds * 1000);
}

/// 0, or errno.
int finishConnecting(const Descriptor& socket, const addrinfo& to) {
  if (connect(socket.get(), to.ai_addr, to.ai_addrlen) != 0 && errno != EINPROGRESS)
    return errno;
  if (!waitFor(socket.get(), POLLOUT, Clock::now() + kConnectLimit))
    return ETIMEDOUT;
  int cause = 0;
  socklen_t size = sizeof cause;
  getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &cause, &size);
  return cause;
}

Address addressOf(int socket, int (*get)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage = {};
  auto* generic = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  char host[NI_MAXHOST], port[NI_MAXSERV];
  if (get(socket, generic, &size) != 0 ||
      getnameinfo(generic, size, host, sizeof host, port, sizeof port,
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0)
    return {};
  // A socket that takes both families shows an IPv4 peer as ::ffff:a.b.c.d.
  std::string_view text = host;
  if (text.starts_with("::ffff:") && text.find('.') != text.npos)
    text.remove_prefix(7);
  return {std::string(text), static_cast<uint16_t>(std::stoi(port))};
}

} // namespace

Address Address::parse(std::string_view text) {
  size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon), port = text.substr(colon + 1);
  bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed)
    host = host.substr(1, host.size() - 2);
  auto belongs = [&](unsigned char c) {
    return std::isalnum(c) || c == '.' || c == '-' || c == '_' ||
           (bracketed && (c == ':' || c == '%'));
  };
  Address address = {std::string(host)};
  auto [end, error] = std::from_chars(port.data(), port.data() + port.size(), address.port);
  if (colon == text.npos || host.empty() || !std::all_of(host.begin(), host.end(), belongs) ||
      error != std::errc() || end != port.data() + port.size())
    throw UsageError(format("{} is not HOST:PORT", quote(text)),
                     "for example 127.0.0.1:9090, board.local:9090 or [::1]:9090");
  return address;
}

std::string Address::text() const {
  return host.find(':') == host.npos ? format("{}:{}", host, port) : format("[{}]:{}", host, port);
}

bool Address::isNumeric() const {
  in6_addr parsed;
  std::string bare = host.substr(0, host.find('%'));
  return std::all_of(host.begin(), host.end(), [](unsigned char c) { return std::isgraph(c); }) &&
         (inet_pton(AF_INET, bare.c_str(), &parsed) || inet_pton(AF_INET6, bare.c_str(), &parsed));
}

bool Address::isLoopback() const { return host.starts_with("127.") || host == "::1"; }
bool Address::isWildcard() const { return host == "0.0.0.0" || host == "::"; }

Descriptor connectTo(const Address& address, const std::string& name, const std::string& hint) {
  Candidates candidates = resolve(address);
  int cause = 0;
  for (const addrinfo* to = candidates.get(); to; to = to->ai_next) {
    Descriptor link(socket(to->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    cause = link ? finishConnecting(link, *to) : errno;
    // Retrying a closed port on this machine can end with a socket connected to itself.
    if (cause == 0 && localAddress(link.get()) == peerAddress(link.get()))
      cause = ECONNREFUSED;
    if (cause == 0) {
      tune(link);
      return link;
    }
  }
  throw Error(ErrorKind::Device, format("cannot connect to {}: {}", name, std::strerror(cause)),
              hint);
}

Descriptor acceptFrom(int listener) {
  Descriptor link(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
  if (link)
    tune(link);
  return link;
}

Descriptor bindTo(const Address& address) {
  Candidates candidates = resolve(address);
  int cause = 0;
  for (const addrinfo* at = candidates.get(); at; at = at->ai_next) {
    Descriptor listener(socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (listener)
      setOption(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    if (listener && bind(listener.get(), at->ai_addr, at->ai_addrlen) == 0)
      return listener;
    cause = errno;
    if (cause == EADDRINUSE)
      break;
  }
  throw Error(ErrorKind::Device,
              format("cannot listen on {}: {}", address.text(), std::strerror(cause)),
              "give --listen an address of this machine and a free port; port 0 picks one");
}

Address localAddress(int socket) { return addressOf(socket, getsockname); }
Address peerAddress(int socket) { return addressOf(socket, getpeername); }

Doorbell::Doorbell() : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!event_)
    throw Error(ErrorKind::Device,
                format("cannot make an event descriptor: {}", std::strerror(errno)));
}

void Doorbell::ring() { eventfd_write(event_.get(), 1); }

bool Doorbell::wait(int socket, Deadline deadline) {
  pollfd watched[] = {{socket, POLLIN}, {event_.get(), POLLIN}};
  waitFor(watched, deadline);
  eventfd_t rings;
  eventfd_read(event_.get(), &rings);
  return watched[0].revents == 0;
}

} // namespace wherry::remote
