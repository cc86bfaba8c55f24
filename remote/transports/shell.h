// Turns a shell on a device into a device server: the part that ssh:// and adb:// share.
//
// Everything happens over the one connection, so a password is asked for once. We type a line at
// the device's `sh`, and wait for its answer before typing more, because a shell reads ahead and
// would swallow bytes meant for the program that it starts.
#pragma once

#include "base/os/process.h"
#include "remote/device.h"
#include "remote/stream.h"

namespace wherry::remote {

/// What it means when the client program gives up with this in its messages.
struct Symptom {
  std::string_view text;
  /// The device answered, and would not let us in.
  bool reached;
  std::string hint;
};

struct ShellRoute {
  std::string device;  ///< For messages: "ssh://pi".
  Command command;     ///< Runs `sh` on the device, on its own standard streams.
  std::string package; ///< The Debian package that has the command.
  std::vector<Symptom> symptoms;
  std::string otherwise; ///< The hint when no symptom matches.
};

/// Finds out what the device is, copies the server for it unless it is there, and starts that.
std::unique_ptr<Stream> startServerInShell(const ShellRoute& route, const ConnectOptions& options);

} // namespace wherry::remote
