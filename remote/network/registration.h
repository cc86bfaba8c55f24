// A server's standing offer to a tracker.
#pragma once

#include "remote/network/link.h"

#include <atomic>

namespace wherry::remote {

class Registration {
public:
  struct Terms {
    Address tracker;
    std::optional<Token> token;
    std::string key, target;
    Address server;
  };

  explicit Registration(Terms terms) : terms_(std::move(terms)) {}

  /// Keeps the server registered, trying every second while it is not.
  [[noreturn]] void maintain();

  /// Shows the device as busy while it lasts. `registration` may be null.
  class Session {
  public:
    explicit Session(Registration* registration) : registration_(registration) { count(+1); }
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;
    ~Session() { count(-1); }

  private:
    void count(int change);
    Registration* registration_;
  };

private:
  void registerAndReport();
  void announce(const std::string& state);

  Terms terms_;
  std::atomic<int> sessions_ = 0;
  Doorbell changed_;
  std::string announced_;
};

} // namespace wherry::remote
