#include "io/labels.h"

#include "base/error.h"
#include "io/text.h"

#include <strings.h>

#include <algorithm>

namespace wherry {
namespace {

constexpr size_t kMaxLabelBytes = size_t{64} << 20;

bool isControl(unsigned char c) { return c < ' ' && c != '\t' && c != '\n' && c != '\r'; }

std::string trimmed(std::string_view line) {
  size_t first = line.find_first_not_of(" \t");
  if (first == std::string_view::npos)
    return {};
  return std::string(line.substr(first, line.find_last_not_of(" \t") + 1 - first));
}

} // namespace

std::vector<std::string> readLabels(const Path& path) {
  FileContents file(path);
  std::optional<std::string> text;
  if (file.text().size() <= kMaxLabelBytes)
    text = decodeText(file.text());
  if (!text || std::ranges::any_of(*text, isControl))
    throw Error(
        format("{} is not a list of labels", quote(path.string())),
        format("give a text file of up to {} MiB, with one label a line", kMaxLabelBytes >> 20));
  std::vector<std::string> labels;
  for (std::string_view rest = *text; !rest.empty();) {
    size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    labels.push_back(trimmed(rest.substr(0, end)));
    rest.remove_prefix(std::min(end + (rest.substr(end).starts_with("\r\n") ? 2 : 1), rest.size()));
  }
  while (!labels.empty() && labels.back().empty())
    labels.pop_back();
  return labels;
}

std::optional<std::vector<std::string>> labelsFor(std::vector<std::string> labels, size_t classes) {
  // A blank line is a class without a name if the count says so, and mere spacing otherwise.
  if (labels.size() > classes)
    std::erase(labels, "");
  // TensorFlow's ImageNet models have one class more than everyone else's, and it comes first.
  if (labels.size() == classes + 1 && strcasecmp(labels[0].c_str(), "background") == 0)
    labels.erase(labels.begin());
  return labels.size() == classes ? std::optional(labels) : std::nullopt;
}

} // namespace wherry
