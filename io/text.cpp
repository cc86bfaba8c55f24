#include "io/text.h"

#include "base/error.h"

#include <iconv.h>

#include <algorithm>
#include <charconv>

namespace wherry {
namespace {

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

template <typename Number>
bool parse(std::string_view word, Number& value) {
  word.remove_prefix(word.starts_with('+'));
  auto [end, problem] = std::from_chars(word.data(), word.data() + word.size(), value);
  return problem == std::errc() && end == word.data() + word.size();
}

bool store(std::string_view word, Tensor& tensor, int64_t at) {
  if (double real = 0; isFloat(tensor.type())) {
    bool parsed = parse(word, real);
    tensor.setDouble(at, real);
    return parsed;
  }
  int64_t whole = 0;
  bool parsed = parse(word, whole);
  tensor.setInteger(at, whole);
  return parsed && tensor.getInteger(at) == whole;
}

} // namespace

std::optional<std::string> decodeText(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))
    return toUtf8(std::string(bytes), "UTF-16");
  if (bytes.starts_with("\xef\xbb\xbf"))
    bytes.remove_prefix(3);
  std::optional<std::string> text = toUtf8(std::string(bytes), "UTF-8");
  return text ? text : toUtf8(std::string(bytes), "WINDOWS-1252");
}

std::string extensionOf(const Path& path) {
  std::string extension = path.extension().string();
  std::ranges::transform(extension, extension.begin(),
                         [](unsigned char c) { return std::tolower(c); });
  return extension;
}

Tensor decodeNumbers(std::string_view bytes, DType type) {
  constexpr std::string_view kBetween = " \t\r\n,;[]{}\"";
  std::string decoded = decodeText(bytes).value_or(std::string(bytes));
  std::string_view text = decoded;
  std::vector<std::string_view> words;
  for (size_t at = 0; (at = text.find_first_not_of(kBetween, at)) != text.npos;
       at += words.back().size())
    words.push_back(text.substr(at, text.find_first_of(kBetween, at) - at));
  Tensor tensor(type, {std::ssize(words)});
  for (int64_t at = 0; at < tensor.count(); ++at)
    if (!store(words[at], tensor, at))
      throw Error(format("{}, on line {}, is not a value of {}", quote(words[at].substr(0, 40)),
                         1 + std::count(text.begin(), words[at].begin(), '\n'), nameOf(type)),
                  "keep only the elements, in decimal, with spaces or commas between them");
  return tensor;
}

} // namespace wherry
