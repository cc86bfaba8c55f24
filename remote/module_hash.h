// How a device tells one module, or one firmware image, from another.
#pragma once

#include "base/os/file.h"
#include "remote/protocol.h"

#include <array>

namespace wherry::remote {

using Hash = std::array<std::byte, kHashBytes>;

/// SHA-256.
Hash contentHash(std::span<const std::byte> bytes);

/// A board cannot hash the file that it was flashed from, so firmware goes by the build id that the
/// linker put in it, filled out with zeros. Throws if the file is not firmware.
Hash firmwareHash(const Path& file);

} // namespace wherry::remote
