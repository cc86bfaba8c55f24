// Jinja's syntax, with the settings of `transformers`: trim_blocks, lstrip_blocks, loop controls
// and the `generation` tag.
#pragma once

#include "chat/jinja/syntax.h"

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace wherry::chat::jinja {

struct SyntaxError : std::runtime_error {
  SyntaxError(uint32_t line, const std::string& message)
      : std::runtime_error(message), line(line) {}
  uint32_t line;
};

struct Token {
  /// A `{{` or a `{%` is a Symbol, and so are their ends.
  enum Kind { Data, Name, String, Integer, Float, Symbol, End };

  Kind kind;
  uint32_t line;
  std::u32string text;
};

/// The last is an End.
std::vector<Token> tokenize(std::u32string_view source);

/// A Node before it is laid out.
struct Tree {
  Op op = Op::Absent;
  uint32_t line = 0;
  int32_t value = 0;
  std::optional<std::u32string> text = {};
  std::vector<Tree> children = {};
  int height = 0;
};

/// Throws if the tree would be too tall to render.
Tree makeTree(Op op, uint32_t line, std::vector<Tree> children,
              std::optional<std::u32string> text = {});
Tree makeApply(Function function, uint32_t line, std::vector<Tree> arguments);
Tree makeUnsupported(uint32_t line, const std::string& what);

enum class Use { Filter, Test, Method, Global };

/// What calling a name with these values and then Keywords comes to. A filter's, a test's or a
/// method's subject is the first. What Wherry lacks is Unsupported, and an unknown Global a Call.
Tree resolveCall(Use use, const std::u32string& name, uint32_t line, std::vector<Tree> arguments);

/// Whether a test takes an argument, which it may then have without brackets.
bool testTakesArgument(const std::u32string& name);

/// Throws a SyntaxError.
Tree parseTemplate(std::string_view source);

} // namespace wherry::chat::jinja
