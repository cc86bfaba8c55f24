// Which of the servers in share/wherry/runtime suits a device, from what its shell can tell.
#pragma once

#include "base/os/file.h"

#include <string>
#include <vector>

namespace wherry::remote {

struct DeviceFacts {
  std::string machine;    ///< `uname -m`
  std::string androidAbi; ///< Empty unless it runs Android.
  int androidApi = 0;
  /// Those of knownInterpreters() that it has.
  std::vector<std::string> interpreters;
};

/// The dynamic loaders that our servers ask for.
std::vector<std::string> knownInterpreters();

/// The programs to try, best first. Throws if we have none for such a device.
std::vector<Path> chooseServers(const DeviceFacts& facts, std::string_view device);

} // namespace wherry::remote
