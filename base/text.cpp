#include "base/text.h"

#include "base/error.h"

#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace wherry {
namespace {

constexpr size_t kMostTypos = 2, kLongestSuggested = 256, kMaxTextBytes = size_t{1} << 30;

size_t editDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t at = 1; at <= b.size(); ++at)
      diagonal = std::exchange(
          row[at], std::min({row[at] + 1, row[at - 1] + 1, diagonal + (letter != b[at - 1])}));
  }
  return row.back();
}

} // namespace

std::string decodeText(std::string_view bytes) {
  if (bytes.size() > kMaxTextBytes)
    throw Error(format("a text of {} bytes is past the limit of 1 GiB", bytes.size()),
                "use a binary form of the file");
  UErrorCode status = U_ZERO_ERROR;
  const char* marked = ucnv_detectUnicodeSignature(bytes.data(), bytes.size(), nullptr, &status);
  icu::UnicodeString text(bytes.data(), bytes.size(), marked ? marked : "UTF-8");
  std::string decoded;
  // Each of several files that were joined may have begun with a mark.
  return text.findAndReplace(u"\ufeff", u"").toUTF8String(decoded);
}

std::vector<std::string_view> linesOf(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    text.remove_prefix(lines.emplace_back(text.substr(0, text.find_first_of("\r\n"))).size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : !text.empty());
  }
  return lines;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kBlanks)));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string hexOf(std::span<const std::byte> bytes) {
  std::string text;
  for (std::byte byte : bytes)
    text += format("{:02x}", std::to_integer<int>(byte));
  return text;
}

bool isCIdentifier(std::string_view name) {
  auto continues = [](unsigned char c) { return std::isalnum(c) || c == '_'; };
  return !name.empty() && !std::isdigit(static_cast<unsigned char>(name[0])) &&
         std::ranges::all_of(name, continues);
}

std::string suggest(std::string_view name, const std::vector<std::string_view>& choices) {
  std::string hint;
  size_t least = name.size() > kLongestSuggested ? 0 : std::min(kMostTypos, name.size() / 3) + 1;
  for (std::string_view choice : choices) {
    if (std::max(choice.size(), name.size()) - std::min(choice.size(), name.size()) >= least)
      continue;
    if (size_t distance = editDistance(name, choice); distance < least) {
      least = distance;
      hint = format("did you mean {}? ", quote(choice));
    }
  }
  return hint;
}

} // namespace wherry
