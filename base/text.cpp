#include "base/text.h"

#include "base/error.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace wherry {
namespace {

constexpr size_t kMostTypos = 2, kLongestSuggested = 256;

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
