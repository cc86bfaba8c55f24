#include "io/labels.h"

#include "base/error.h"

#include <iconv.h>
#include <strings.h>

#include <algorithm>

namespace wherry {
namespace {

constexpr size_t kMaxLabelBytes = size_t{64} << 20;

std::optional<std::string> toUtf8(std::string text, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (converter == reinterpret_cast<iconv_t>(-1))
    return std::nullopt;
  std::string result(text.size() * 3, '\0');
  char *from = text.data(), *to = result.data();
  size_t left = text.size(), room = result.size();
  iconv(converter, &from, &left, &to, &room);
  iconv_close(converter);
  result.resize(result.size() - room);
  return left == 0 ? std::optional(result) : std::nullopt;
}

std::optional<std::string> decodeText(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))
    return toUtf8(std::string(bytes), "UTF-16");
  if (bytes.starts_with("\xef\xbb\xbf"))
    bytes.remove_prefix(3);
  std::optional<std::string> text = toUtf8(std::string(bytes), "UTF-8");
  return text ? text : toUtf8(std::string(bytes), "WINDOWS-1252");
}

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
