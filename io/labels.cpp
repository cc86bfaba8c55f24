#include "io/labels.h"

#include "base/error.h"
#include "base/text.h"

#include <strings.h>

#include <algorithm>

namespace wherry {
namespace {

constexpr size_t kMaxLabelBytes = size_t{64} << 20;

bool isControl(unsigned char c) { return c < ' ' && c != '\t' && c != '\n' && c != '\r'; }

} // namespace

std::vector<std::string> readLabels(const Path& path) {
  FileContents file(path);
  std::string text = decodeText(file.text().substr(0, kMaxLabelBytes));
  if (file.text().size() > kMaxLabelBytes || std::ranges::any_of(text, isControl))
    throw Error(
        format("{} is not a list of labels", quote(path.string())),
        format("give a UTF-8 file of up to {} MiB, with one label a line", kMaxLabelBytes >> 20));
  std::vector<std::string> labels;
  for (std::string_view line : linesOf(text)) {
    labels.emplace_back(trimmed(line));
    if (line.find(kUndecodable) != line.npos)
      throw Error(format("line {} of {} is not in UTF-8, and its encoding cannot be told",
                         labels.size(), quote(path.string())),
                  "save it as UTF-8, or convert it with `iconv -t UTF-8 -f WINDOWS-1252` (or "
                  "SHIFT-JIS, GBK, ...)");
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
