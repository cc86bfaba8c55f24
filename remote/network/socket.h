// TCP addresses and sockets.
#pragma once

#include "base/os/descriptor.h"

#include <string>

namespace wherry::remote {

struct Address {
  std::string host;
  uint16_t port = 0;

  /// HOST:PORT, with an IPv6 host in brackets. Anything else is a UsageError.
  static Address parse(std::string_view text);
  std::string text() const;

  // These hold only of numeric hosts, as localAddress and peerAddress give them.
  bool isNumeric() const;
  bool isLoopback() const;
  bool isWildcard() const;

  bool operator==(const Address&) const = default;
};

/// Every connected socket here notices within kStallSeconds that its link is dead, even when idle.
/// If it fails, the error has `name` and `hint`.
Descriptor connectTo(const Address& address, const std::string& name, const std::string& hint);
Descriptor acceptFrom(int listener);

/// Not yet listening, so that the caller can see what the address turned out to be.
Descriptor bindTo(const Address& address);

Address localAddress(int socket);
Address peerAddress(int socket);

/// Wakes a thread that waits in poll.
class Doorbell {
public:
  Doorbell();
  void ring();
  /// True if the doorbell rang or the deadline came; false if `socket` has data or has closed.
  bool wait(int socket, Deadline deadline);

private:
  Descriptor event_;
};

} // namespace wherry::remote
