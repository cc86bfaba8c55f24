#include "io/json_file.h"

#include "base/error.h"
#include "base/format.h"
#include "io/stored_tensor.h"

namespace wherry {
namespace {

/// Copying, comparing and printing a value all recurse.
constexpr int kDeepest = 64;

bool nestsTooDeeply(std::string_view text) {
  int64_t depth = 0;
  bool inString = false;
  for (size_t at = 0; at < text.size() && depth <= kDeepest; ++at) {
    char c = text[at];
    at += inString && c == '\\';
    inString ^= c == '"';
    depth += inString ? 0 : (c == '[' || c == '{') - (c == ']' || c == '}');
  }
  return depth > kDeepest;
}

} // namespace

nlohmann::json parseJson(std::string_view text, size_t mostBytes, std::string_view what) {
  if (text.size() > mostBytes)
    throw Error(format("{} has {}, and the limit is {}", what, formatBytes(text.size()),
                       formatBytes(mostBytes)),
                kDownloadAgain);
  if (nestsTooDeeply(text))
    throw Error(format("{} nests more than {} deep", what, kDeepest), kDownloadAgain);
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    throw Error(format("{} stops being JSON at byte {}", what, error.byte), kDownloadAgain);
  } catch (const nlohmann::json::exception&) {
    throw Error(format("{} has a number that is too large", what), kDownloadAgain);
  }
}

} // namespace wherry
