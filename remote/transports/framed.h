// The host's end of the exchange that remote/server/frame.h describes.
#pragma once

#include "remote/stream.h"

#include <memory>

namespace wherry::remote {

/// A reliable stream over a line that is not. Its first use fails if no board has answered within
/// `bootLimit`.
std::unique_ptr<Stream> frameLine(std::unique_ptr<Stream> line, std::chrono::seconds bootLimit);

} // namespace wherry::remote
