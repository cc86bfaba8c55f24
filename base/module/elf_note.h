// What the host reads of a firmware image. It is found by section, since not all of it is in flash.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace wherry {

/// The body of a note, if `file` is a little-endian ELF executable that has it whole.
std::optional<std::string_view> findProgramNote(std::string_view file, std::string_view owner,
                                                uint32_t type);

constexpr const char* kDescriptionSection = ".wherry.description";

/// The JSON that describes its model, if `file` is one of our firmware images.
std::optional<std::string_view> findFirmwareDescription(std::string_view file);

} // namespace wherry
