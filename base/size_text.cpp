// Sizes as text, in IR dumps, module descriptions and messages.
#include "base/error.h"
#include "base/size.h"

#include <cctype>
#include <charconv>

namespace wherry {
namespace {

using Atom = Size::Atom;

std::string atomText(const Atom& atom, bool ranges) {
  if (atom.kind != Atom::Symbol)
    return ranges ? atom.name
                  : format("{}({}, {})", atom.name.substr(0, 3), atom.left.text(false),
                           atom.right.text(false));
  bool bounded = atom.range.low != 0 || atom.range.high != kMaxSymbolValue;
  return ranges && bounded ? format("{}{{{}..{}}}", atom.name, atom.range.low, atom.range.high)
                           : atom.name;
}

class Parser {
public:
  explicit Parser(std::string_view text) : text_(text), rest_(text) {}

  Size whole() {
    Size size = sum(0);
    if (!rest_.empty())
      fail();
    return size;
  }

private:
  static constexpr int kMaxDepth = 256;

  Size sum(int depth) {
    Size size = product(depth);
    for (;;) {
      if (take("+"))
        size += product(depth);
      else if (take("-"))
        size = size - product(depth);
      else
        return size;
    }
  }

  Size product(int depth) {
    Size size = factor(depth);
    while (take("*"))
      size *= factor(depth);
    return size;
  }

  Size factor(int depth) {
    if (depth > kMaxDepth)
      fail();
    take("");
    size_t length = 0;
    while (length < rest_.size() &&
           (std::isalnum(static_cast<unsigned char>(rest_[length])) || rest_[length] == '_'))
      ++length;
    if (length == 0 || std::isdigit(rest_[0]))
      return integer();
    std::string name(rest_.substr(0, length));
    rest_.remove_prefix(length);
    if (take("("))
      return call(name, depth + 1);
    if (!take("{"))
      return Size::symbol(name);
    int64_t low = integer();
    expect("..");
    int64_t high = integer();
    expect("}");
    return Size::symbol(name, {low, high});
  }

  Size call(const std::string& function, int depth) {
    Size left = sum(depth);
    expect(",");
    Size right = sum(depth);
    expect(")");
    if (function == "div")
      return floorDiv(left, right);
    if (function != "min" && function != "max")
      fail();
    return function == "min" ? min(left, right) : max(left, right);
  }

  int64_t integer() {
    int64_t value = 0;
    auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc())
      fail();
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  bool take(std::string_view token) {
    while (rest_.starts_with(' '))
      rest_.remove_prefix(1);
    if (!rest_.starts_with(token))
      return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token))
      fail();
  }

  [[noreturn]] void fail() const { throw Error(format("{} is not a size", quote(text_))); }

  std::string_view text_, rest_;
};

} // namespace

Size Size::parse(std::string_view text) { return Parser(text).whole(); }

std::string Size::text(bool ranges) const {
  std::string text;
  auto append = [&](int64_t coefficient, const std::string& atoms) {
    std::string number = std::to_string(coefficient);
    if (!text.empty()) {
      text += coefficient < 0 ? " - " : " + ";
      number.erase(0, coefficient < 0);
    }
    text += number == "1" && !atoms.empty() ? atoms.substr(1) : number + atoms;
  };
  for (const Term& term : terms()) {
    std::string atoms;
    for (const auto& atom : term.atoms)
      atoms += "*" + atomText(*atom, ranges);
    append(term.coefficient, atoms);
  }
  if (constant_ != 0 || text.empty())
    append(constant_, "");
  return text;
}

std::string toString(const Shape& shape) {
  std::string text;
  for (const Size& size : shape)
    text += (text.empty() ? "" : ", ") + (size.isLate() ? "?" : size.text(/*ranges=*/false));
  return "[" + text + "]";
}

} // namespace wherry
