// Both ends of a TCP connection's opening: TLS if there is a token, then a greeting that names the
// service. With no token, each end must be the other's own user on the same machine. Nothing else
// is read from a peer that has not passed all that.
#pragma once

#include "remote/connection.h"
#include "remote/network/socket.h"
#include "remote/network/tls.h"

#include <list>
#include <mutex>

namespace wherry::remote {

struct Link {
  Connection connection;
  int socket; ///< For polling. It is open until the connection fails.
  Address peer;
};

/// `name` stands for the peer in errors.
Link dial(const std::string& name, const Address& address, Service service,
          const std::optional<Token>& token);

/// A line on standard error, for whoever runs a server or a tracker.
void logLine(std::string_view text);

class Listener {
public:
  /// Throws if the address is not a loopback one and there is no token.
  Listener(const Address& address, Service service, std::optional<Token> token);

  /// With the port filled in.
  const Address& address() const { return address_; }

  /// Says where it listens, and calls `handler` on a thread of its own for each peer that it
  /// admits, up to `capacity` at a time. An Error that the handler throws goes to the peer. SIGINT
  /// and SIGTERM end the process with status 0.
  [[noreturn]] void serve(int capacity, const std::function<void(Link&)>& handler);

private:
  using Lobby = std::list<Descriptor>;

  void attend(Descriptor socket, Lobby::iterator place, const std::function<void(Link&)>& handler);
  Link admit(Descriptor socket);
  void noteRefusal(const std::string& why);

  Descriptor socket_;
  Address address_;
  Service service_;
  std::optional<Token> token_;

  std::mutex mutex_;
  /// A copy of the socket of each peer that has yet to be admitted, oldest first.
  Lobby lobby_, evicted_;
  int room_ = 0;
  Deadline quietUntil_;
};

} // namespace wherry::remote
