#include "chat/pack/source.h"

#include "base/explain.h"
#include "base/text.h"
#include "chat/unicode.h"
#include "io/gguf.h"
#include "io/settings.h"

#include <cmath>

namespace wherry::chat {

int32_t tokenId(double number) {
  if (!(number >= 0 && number < kMostTokens) || number != std::floor(number))
    throw Error(
        format("its tokenizer has the id {}, and ids run from 0 to {}", number, kMostTokens - 1),
        kRestoreTokenizer);
  return static_cast<int32_t>(number);
}

std::string quoteShort(std::string_view text) {
  constexpr size_t kLongest = 200;
  return quote(text.size() > kLongest ? decodeText(text.substr(0, kLongest)) + "..." : text);
}

std::u32string toChars(std::string_view text, std::string_view what) {
  List<Char> chars;
  if (size_t sound = readUtf8({text.data(), text.size()}, 0, chars); sound < text.size())
    throw Error(format("{} is not UTF-8 at byte {}", what, sound), kRestoreTokenizer);
  if (chars.failed())
    throw std::bad_alloc();
  return {chars.span().begin(), chars.span().end()};
}

std::string toUtf8(std::u32string_view text) {
  List<char> bytes;
  writeUtf8({text.data(), text.size()}, bytes);
  if (bytes.failed())
    throw std::bad_alloc();
  return {bytes.span().begin(), bytes.span().end()};
}

static auto reading(const Path& model, const auto& work) {
  return explaining("cannot use " + quote(model.string()), work, ErrorKind::Compile);
}

bool mayHaveText(const Path& model) {
  std::error_code ignored;
  return is_directory(model, ignored) ||
         (is_regular_file(model, ignored) && isGguf(FileContents(model).text()));
}

bool hasTokenizer(const Path& model) {
  if (std::error_code ignored; is_directory(model, ignored))
    return exists(symlink_status(model / "tokenizer.json", ignored));
  return reading(model, [&] {
    FileContents file(model);
    std::string kind =
        Settings::fromGguf(GgufFile(file.text()), "tokenizer.ggml.model").text("", "none");
    return kind != "none" && kind != "no_vocab";
  });
}

PackedText pack(const Path& model, uint32_t context) {
  std::optional<FileContents> file;
  if (std::error_code ignored; !is_directory(model, ignored))
    file.emplace(model);
  if (!mayHaveText(model) || !hasTokenizer(model))
    return {};
  return reading(model, [&] {
    return pack(file ? readGguf(GgufFile(file->text())) : readFolder(model), context);
  });
}

} // namespace wherry::chat
