// A real wherry-server or tracker on a loopback port of its own.
#pragma once

#include "base/os/file.h"
#include "base/os/process.h"

#include <functional>

namespace wherry {

class Daemon {
public:
  /// An empty `token` means none. Each server has a module store of its own.
  static std::unique_ptr<Daemon> server(const Command& flags = {}, const std::string& token = {});
  static std::unique_ptr<Daemon> tracker(const std::string& token = {},
                                         const std::string& listen = "127.0.0.1:0");
  Daemon(Command command, const std::string& token);

  std::string tcp() const { return "tcp://" + address; }
  std::string key(const std::string& key) const { return "tracker://" + address + "/" + key; }
  std::vector<int> children() const;
  void kill();

  TemporaryFolder folder;
  Path tokenFile;
  std::string address;
  std::optional<Process> process;
};

/// Whether `condition` comes to hold within ten seconds.
bool eventually(const std::function<bool()>& condition);
/// False for a zombie too.
bool isRunning(int process);

} // namespace wherry
