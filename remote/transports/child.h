// A stream to a program of our own starting: a worker, an emulator, ssh or adb.
#pragma once

#include "base/os/process.h"
#include "remote/stream.h"

namespace wherry::remote {

/// Starts a program that speaks on its standard streams. Its standard error is the device's log,
/// and if it ends, the error says "`name` exited with status 1". It is killed with the stream, and
/// with `ownGroup` so are its children. `hint` is for an end that no signal explains.
std::unique_ptr<Stream> startServer(std::string name, const Command& command, bool ownGroup = false,
                                    std::string hint = {});

/// What to tell the user about a server that ended so.
std::string hintAfter(const ExitStatus& status);

} // namespace wherry::remote
