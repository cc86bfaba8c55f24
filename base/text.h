// Text: from bytes and to digits, and names as C and as careless typists have them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace wherry {

/// What stands in decoded text for bytes that were no character.
constexpr std::string_view kUndecodable = "\ufffd";

/// A file's bytes as UTF-8, with no byte-order marks. They are UTF-8 too, unless they start with
/// the mark of another form of Unicode. No other encoding is guessed.
std::string decodeText(std::string_view bytes);

/// Without their ends, of any system's kind.
std::vector<std::string_view> linesOf(std::string_view text);

std::string_view trimmed(std::string_view text);

std::string hexOf(std::span<const std::byte> bytes);

bool isCIdentifier(std::string_view name);

/// "did you mean 'x'? ", to start a hint with, or nothing if no choice is spelled much like `name`.
std::string suggest(std::string_view name, const std::vector<std::string_view>& choices);

} // namespace wherry
