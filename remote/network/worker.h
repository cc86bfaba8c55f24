// The process that wherry-server starts for each connection, and the thread that watches over it.
#pragma once

#include "base/os/process.h"
#include "remote/network/link.h"

namespace wherry::remote {

/// Starts `command`, which serves the client on its standard streams, and returns when both are
/// done. A worker that dies is reported to the client, with what it logged. Unless the link is
/// `encrypted`, the worker has the socket itself and no byte passes through this process.
void superviseWorker(Link& client, bool encrypted, const Command& command);

/// A worker's body that passes the requests on its standard streams to another device.
void relayToDevice(const std::string& on, const Path& tokenFile);

} // namespace wherry::remote
