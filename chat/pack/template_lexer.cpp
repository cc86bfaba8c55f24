#include "chat/pack/source.h"
#include "chat/pack/template_syntax.h"
#include "chat/unicode.h"

#include <algorithm>

namespace wherry::chat::jinja {
namespace {

using View = std::u32string_view;

bool isDigit(Char c) { return c - '0' < 10; }
bool isInName(Char c) { return (c | 0x20) - 'a' < 26 || c == '_' || isDigit(c); }

/// Every kind of line ends with \n, but for the last, which loses its end.
std::u32string withPlainLines(View source) {
  std::u32string text;
  for (size_t at = 0; at < source.size(); ++at) {
    text += source[at] == '\r' ? '\n' : source[at];
    at += source.substr(at).starts_with(U"\r\n");
  }
  text.resize(text.size() - text.ends_with('\n'));
  return text;
}

class Lexer {
public:
  explicit Lexer(View source) : text_(withPlainLines(source)), rest_(text_) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      readData();
      if (rest_.empty())
        break;
      Char kind = rest_[1];
      if (kind != '#')
        add(Token::Symbol, rest_.substr(0, 2));
      skip(2 + (peek(2) == '-' || peek(2) == '+'));
      if (kind == '#')
        skipComment();
      else
        readTag(kind == '{' ? U"}}" : U"%}");
    }
    add(Token::End, U"");
    return std::move(tokens_);
  }

private:
  Char peek(size_t at = 0) const { return at < rest_.size() ? rest_[at] : 0; }
  View skip(size_t count) {
    View skipped = rest_.substr(0, count);
    line_ += std::ranges::count(skipped, '\n');
    rest_.remove_prefix(skipped.size());
    return skipped;
  }
  View skipWhile(bool (*holds)(Char)) {
    return skip(std::ranges::find_if_not(rest_, holds) - rest_.begin());
  }
  void add(Token::Kind kind, View text) { tokens_.push_back({kind, line_, std::u32string(text)}); }

  void readData() {
    size_t end = 0;
    while (end < rest_.size() &&
           !(rest_[end] == '{' && View(U"{%#").find(peek(end + 1)) != View::npos))
      ++end;
    bool startsLine = rest_.size() == text_.size() || rest_.data()[-1] == '\n';
    View data = skip(end);
    size_t kept = data.size();
    while (kept && isBlank(data[kept - 1]))
      --kept;
    size_t lastLine = data.rfind('\n') + 1;
    if (peek(2) == '-')
      data = data.substr(0, kept);
    else if (!rest_.empty() && peek(1) != '{' && peek(2) != '+' && (lastLine || startsLine) &&
             kept <= lastLine)
      data = data.substr(0, lastLine);
    if (!data.empty())
      add(Token::Data, data);
  }

  /// Takes the end of a tag, if it is next, and the white space that goes with it.
  bool takeEnd(View end) {
    bool isStatement = end != U"}}";
    Char sign = peek() == '-' || (peek() == '+' && isStatement) ? peek() : 0;
    if (!rest_.substr(sign != 0).starts_with(end))
      return false;
    skip(2 + (sign != 0));
    if (sign == '-')
      skipWhile(isBlank);
    else if (!sign && isStatement && peek() == '\n')
      skip(1);
    return true;
  }

  void skipComment() {
    for (uint32_t start = line_; !takeEnd(U"#}"); skip(1))
      if (rest_.empty())
        throw SyntaxError(start, "a comment is never closed");
  }

  void readTag(View end) {
    uint32_t start = line_;
    for (int64_t brackets = 0;;) {
      skipWhile(isBlank);
      if (rest_.empty())
        throw SyntaxError(start, "a tag is never closed");
      if (uint32_t line = line_; brackets <= 0 && takeEnd(end))
        return tokens_.push_back({Token::Symbol, line, std::u32string(end)});
      Char c = peek();
      brackets += (c == '(' || c == '[' || c == '{') - (c == ')' || c == ']' || c == '}');
      if (c == '\'' || c == '"') {
        readString();
      } else if (isDigit(c)) {
        readNumber();
      } else if (isInName(c)) {
        add(Token::Name, skipWhile(isInName));
      } else {
        bool isPair = peek(1) == '=' ? View(U"=!<>").find(c) != View::npos
                                     : peek(1) == c && (c == '/' || c == '*');
        add(Token::Symbol, skip(1 + isPair));
      }
    }
  }

  void readNumber() {
    bool isIndex = tokens_.back().kind == Token::Symbol && tokens_.back().text == U".";
    View digits = skipWhile(isInName);
    if (isIndex || peek() != '.' || !isDigit(peek(1)))
      return add(std::ranges::all_of(digits, isDigit) ? Token::Integer : Token::Float, digits);
    skip(1);
    add(Token::Float, skipWhile(isInName));
  }

  /// Up to `most` digits of a character's number.
  Char readCode(Char base, size_t least, size_t most) {
    uint64_t code = 0;
    size_t count = 0;
    for (; count < most; ++count, skip(1)) {
      Char digit = isDigit(peek())             ? peek() - '0'
                   : (peek() | 0x20) - 'a' < 6 ? (peek() & 7) + 9
                                               : 16;
      if (digit >= base)
        break;
      code = code * base + digit;
    }
    if (count < least || code > 0x10FFFF || code - 0xD800 < 0x800)
      throw SyntaxError(line_, "an escape in a string names no character");
    return code;
  }

  void readEscape(std::u32string& text) {
    constexpr View kNames = U"\\'\"abfnrtv", kNamed = U"\\'\"\a\b\f\n\r\t\v";
    Char c = peek();
    size_t digits = c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 0, name = kNames.find(c);
    if (digits || name != View::npos || c == '\n')
      skip(1);
    if (digits)
      text += readCode(16, digits, digits);
    else if (c - '0' < 8)
      text += readCode(8, 1, 3);
    else if (c != '\n')
      text += name == View::npos ? '\\' : kNamed[name];
  }

  void readString() {
    uint32_t start = line_;
    std::u32string text;
    for (Char quote = skip(1)[0];;) {
      if (rest_.empty())
        throw SyntaxError(start, "a string is never closed");
      Char c = skip(1)[0];
      if (c == quote)
        return add(Token::String, text);
      if (c == '\\')
        readEscape(text);
      else
        text += c;
    }
  }

  std::u32string text_;
  View rest_;
  uint32_t line_ = 1;
  std::vector<Token> tokens_;
};

} // namespace

std::vector<Token> tokenize(std::u32string_view source) { return Lexer(source).run(); }

} // namespace wherry::chat::jinja
