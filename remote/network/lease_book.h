// The tracker's state: which devices there are, who holds them and who waits. It does no I/O and
// takes no lock.
#pragma once

#include "remote/network/socket.h"
#include "remote/tracker.h"

#include <functional>
#include <list>
#include <map>

namespace wherry::remote {

class LeaseBook {
public:
  struct Claim;

  /// A registered device. Its owner keeps it in place until withdraw().
  struct Offer {
    std::string key, target;
    Address address;
    /// Connections to its server, as the server reports them. They keep it busy without a lease, so
    /// a tracker that restarts does not lend what is still in use.
    uint32_t sessions = 0;
    Claim* holder = nullptr;
  };

  /// A client's request. Its owner keeps it in place until release().
  struct Claim {
    std::string key;
    /// Called when it is granted or revoked, and when its key loses a device.
    std::function<void()> changed;
    Offer* held = nullptr;
    bool revoked = false; ///< The device went while it was held.
  };

  /// Takes the place of an offer of the same address, whose server must have restarted.
  void offer(Offer& offer);
  void setSessions(Offer& offer, uint32_t sessions);
  void withdraw(Offer& offer);

  /// Claims on a key are granted strictly in the order in which they were made.
  void claim(Claim& claim);
  void release(Claim& claim);

  bool hasDevices(const std::string& key) const;
  std::vector<KeyStatus> list() const;

private:
  struct Key {
    std::list<Offer*> offers; ///< The one lent longest ago first.
    std::list<Claim*> waiting;
  };

  /// Grants what can be granted, and forgets a key that nothing refers to.
  void settle(const std::string& name);

  std::map<std::string, Key> keys_;
};

} // namespace wherry::remote
