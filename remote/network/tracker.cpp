// Each registration and each lease is one connection, with a thread that waits on it, so either
// ends by itself when the process at the other end dies or its link is cut. A registration also
// ends when its server stops reporting.
#include "remote/tracker.h"

#include "remote/network/lease_book.h"
#include "remote/network/link.h"

#include <algorithm>

namespace wherry {
namespace remote {
namespace {

using namespace std::chrono_literals;

constexpr int kMaxConnections = 4096;
constexpr size_t kMaxKeyBytes = 64, kMaxTargetBytes = 1024;
/// How long to wait for a key that has no device. Servers that lost the tracker are back sooner,
/// and a misspelt key should not take the whole of a client's patience.
constexpr auto kAbsenceLimit = 5s;

template <typename Action>
struct AtExit {
  Action action;
  ~AtExit() { action(); }
};
template <typename Action>
AtExit(Action) -> AtExit<Action>;

class Tracker {
public:
  void attend(Link& link) {
    link.connection.deadline = Clock::now() + std::chrono::seconds(kStallSeconds);
    switch (link.connection.receive()) {
    case Kind::Register: return keepRegistered(link);
    case Kind::Lease: return lend(link);
    case Kind::List: return list(link.connection);
    default: throw Error("the tracker does not know this request");
    }
  }

private:
  template <typename Action>
  auto locked(const Action& action) {
    std::lock_guard lock(mutex_);
    return action();
  }

  static LeaseBook::Offer readOffer(Link& link) {
    Connection& server = link.connection;
    LeaseBook::Offer offer = {server.text(),
                              server.text().substr(0, kMaxTargetBytes),
                              {server.text(), static_cast<uint16_t>(server.u32())},
                              server.u32()};
    server.finish();
    checkKey(offer.key);
    if (!offer.address.isNumeric())
      throw Error("a server must register a numeric address");
    if (offer.address.isLoopback() && !link.peer.isLoopback())
      throw Error("the server listens on loopback, where the tracker's clients cannot reach it",
                  "start the server with --listen 0.0.0.0:PORT");
    if (offer.address.isWildcard() && !link.peer.isLoopback())
      offer.address.host = link.peer.host;
    return offer;
  }

  void keepRegistered(Link& link) {
    Connection& server = link.connection;
    LeaseBook::Offer offer = readOffer(link);
    locked([&] { book_.offer(offer); });
    AtExit leave{[&] { locked([&] { book_.withdraw(offer); }); }};
    server.deadline = kNever;
    for (;;) {
      server.send(Message(Kind::Ok));
      if (server.receive() != Kind::Sessions)
        throw Error("a registered server may only report its sessions");
      uint32_t sessions = server.u32();
      server.finish();
      locked([&] { book_.setSessions(offer, sessions); });
    }
  }

  void lend(Link& link) {
    Connection& client = link.connection;
    Doorbell bell;
    LeaseBook::Claim claim = {client.text(), [&] { bell.ring(); }};
    std::chrono::milliseconds limit(client.u32());
    client.finish();
    client.deadline = kNever;
    checkKey(claim.key);
    locked([&] { book_.claim(claim); });
    AtExit leave{[&] { locked([&] { book_.release(claim); }); }};

    std::optional<Address> address = awaitGrant(link, claim, bell, limit);
    if (!address)
      return;
    client.send(Message(Kind::Ok).text(address->host).u32(address->port));
    while (!locked([&] { return claim.revoked; }) && bell.wait(link.socket, kNever)) {
    }
  }

  /// Nothing, if the client goes first.
  std::optional<Address> awaitGrant(Link& link, LeaseBook::Claim& claim, Doorbell& bell,
                                    std::chrono::milliseconds limit) {
    Deadline deadline = Clock::now() + limit, absentUntil = kNever;
    do {
      std::lock_guard lock(mutex_);
      if (std::exchange(claim.revoked, false))
        book_.claim(claim); // The device went before the client could be told of it.
      if (claim.held)
        return claim.held->address;
      Deadline now = Clock::now();
      absentUntil =
          book_.hasDevices(claim.key) ? kNever : std::min(absentUntil, now + kAbsenceLimit);
      if (absentUntil != kNever && now >= std::min(deadline, absentUntil))
        throw Error(format("no device is registered under {}", quote(claim.key)), knownKeys());
      if (now >= deadline)
        throw Error(format("no device under {} came free within {:g} s", quote(claim.key),
                           limit.count() / 1e3),
                    "raise --timeout; `wherry devices` shows how many are busy and waiting");
    } while (bell.wait(link.socket, std::min(deadline, absentUntil)));
    return std::nullopt;
  }

  std::string knownKeys() const {
    std::string keys;
    for (const KeyStatus& row : book_.list())
      if (row.free + row.busy > 0)
        keys += (keys.empty() ? "" : ", ") + row.key;
    return keys.empty() ? "start `wherry-server --tracker HOST:PORT --key KEY` on a device"
                        : "the tracker has " + keys;
  }

  void list(Connection& client) {
    client.finish();
    std::vector<KeyStatus> rows = locked([&] { return book_.list(); });
    Message reply(Kind::Ok);
    reply.u32(rows.size());
    for (const KeyStatus& row : rows) {
      reply.text(row.key).u32(row.free).u32(row.busy).u32(row.waiting).u32(row.targets.size());
      for (const std::string& target : row.targets)
        reply.text(target);
    }
    client.send(reply);
  }

  std::mutex mutex_;
  LeaseBook book_;
};

} // namespace

void checkKey(std::string_view key) {
  auto belongs = [](unsigned char c) { return c > ' ' && c != 0x7f; };
  if (key.empty() || key.size() > kMaxKeyBytes || !std::all_of(key.begin(), key.end(), belongs))
    throw UsageError(format("{} cannot be a key", quote(key.substr(0, 2 * kMaxKeyBytes))),
                     "a key has 1 to 64 bytes, and no space or control character");
}

} // namespace remote

void runTracker(std::string_view listen, const Path& tokenFile) {
  using namespace remote;
  Listener listener(Address::parse(listen), Service::Tracker, Token::find(tokenFile));
  Tracker tracker;
  listener.serve(kMaxConnections, [&](Link& link) { tracker.attend(link); });
}

} // namespace wherry
