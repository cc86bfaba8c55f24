// The three regular expressions that byte-level tokenizers use, written out, so that a device needs
// no engine for them and the time is linear. pack/hugging_face.cpp has their usual spelling.
#include "chat/words.h"

#include "chat/unicode.h"

namespace wherry::chat {
namespace {

bool isNewline(Char c) { return codeOf(c) == '\n' || codeOf(c) == '\r'; }

/// 's|'t|'re|'ve|'m|'ll|'d
size_t contraction(Text text, bool anyCase) {
  auto at = [&](size_t place) -> Char {
    constexpr Char kLongS = 0x17F;
    Char c = codeOf(text[place]);
    return !anyCase ? c : c == kLongS ? 's' : c - 'A' < 26 ? c | 0x20 : c;
  };
  if (at(0) != '\'')
    return 0;
  Char c = at(1);
  if (c == 's' || c == 't' || c == 'm' || c == 'd')
    return 2;
  return ((c == 'r' || c == 'v') && at(2) == 'e') || (c == 'l' && at(2) == 'l') ? 3 : 0;
}

struct Matcher {
  const wherry_tokenizer& tables;
  Text text;

  bool is(size_t at, CharClass wanted) const {
    return at < text.size && classOf(tables, text[at]) == wanted;
  }
  size_t skip(size_t at, CharClass wanted, size_t limit = SIZE_MAX) const {
    while (at < limit && is(at, wanted))
      ++at;
    return at;
  }
  /// \s+(?!\S)|\s+
  size_t spaces() const {
    size_t end = skip(0, kSpace);
    return end > 1 && end < text.size ? end - 1 : end;
  }

  size_t gpt2() const {
    if (size_t end = contraction(text, /*anyCase=*/false))
      return end;
    size_t at = codeOf(text[0]) == ' ' && text.size > 1;
    CharClass own = classOf(tables, text[at]);
    return own == kSpace ? spaces() : skip(at, own);
  }

  size_t llama3(size_t mostDigits) const {
    if (size_t end = contraction(text, /*anyCase=*/true))
      return end;
    if (is(0, kNumber))
      return skip(0, kNumber, mostDigits);
    if (is(0, kLetter) || (!isNewline(text[0]) && is(1, kLetter)))
      return skip(1, kLetter);
    if (size_t at = codeOf(text[0]) == ' '; is(at, kOther)) {
      for (at = skip(at, kOther); isNewline(text[at]);)
        ++at;
      return at;
    }
    for (size_t end = skip(0, kSpace); end; --end)
      if (isNewline(text[end - 1]))
        return end;
    return spaces();
  }
};

} // namespace

size_t firstWord(const wherry_tokenizer& tables, Text text) {
  Matcher matcher{tables, text};
  size_t end = 1;
  switch (tables.rules.pattern) {
  case WordPattern::Gpt2: return matcher.gpt2();
  case WordPattern::Llama3: return matcher.llama3(3);
  case WordPattern::Qwen2: return matcher.llama3(1);
  case WordPattern::SpaceMarks:
    while (end < text.size && codeOf(text[end]) != kSpaceMark)
      ++end;
    return end;
  default: return text.size;
  }
}

} // namespace wherry::chat
