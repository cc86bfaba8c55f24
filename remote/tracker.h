// The tracker lends devices by key, and does nothing else: a client that is given a device talks to
// that device's server itself. Leases are taken through Device::connect("tracker://...").
#pragma once

#include "base/os/file.h"

#include <string>
#include <vector>

namespace wherry {

constexpr const char* kDefaultTrackerAddress = "127.0.0.1:9190";

/// Serves at HOST:PORT until the process is ended. An empty `tokenFile` means WHERRY_TOKEN.
[[noreturn]] void runTracker(std::string_view listen, const Path& tokenFile);

struct KeyStatus {
  std::string key;
  int free = 0, busy = 0, waiting = 0;
  std::vector<std::string> targets; ///< What its devices say they are.
};

/// `on` is tracker://HOST:PORT, for every key, or tracker://HOST:PORT/KEY.
std::vector<KeyStatus> listDevices(std::string_view on, const Path& tokenFile);

namespace remote {

/// Throws a UsageError unless `key` may name a group of devices.
void checkKey(std::string_view key);

} // namespace remote
} // namespace wherry
