// Spelling: bytes as digits, and names as C and as careless typists have them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace wherry {

std::string hexOf(std::span<const std::byte> bytes);

bool isCIdentifier(std::string_view name);

/// "did you mean 'x'? ", to start a hint with, or nothing if no choice is spelled much like `name`.
std::string suggest(std::string_view name, const std::vector<std::string_view>& choices);

} // namespace wherry
