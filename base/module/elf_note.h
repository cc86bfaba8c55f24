// The notes of a firmware image. They are found by section, since not all of them are in flash.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace wherry {

/// The body of a note, if `file` is a little-endian ELF executable that has it whole.
std::optional<std::string_view> findProgramNote(std::string_view file, std::string_view owner,
                                                uint32_t type);

} // namespace wherry
