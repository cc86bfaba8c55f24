// `exec:` for a simulator that keeps its standard streams for itself, as Renode does, and can put
// the board's serial line on a pseudo-terminal.
#pragma once

#include "base/os/process.h"
#include "remote/stream.h"

#include <functional>

namespace wherry::remote {

/// In a simulator's command: a path at which it is to make a link to that terminal.
constexpr std::string_view kPtyPlaceholder = "{pty}";

/// Starts the command that `commandFor` gives for such a path, and waits for the link. All that the
/// simulator prints is the device's log. It and its children are killed with the stream.
std::unique_ptr<Stream> startOnPty(const std::function<Command(const std::string&)>& commandFor);

} // namespace wherry::remote
