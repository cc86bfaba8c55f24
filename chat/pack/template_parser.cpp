// Recursive descent, with Jinja's precedence. A valid expression that Wherry cannot evaluate
// becomes an Unsupported node, so that a branch which is never taken does no harm.
#include "base/error.h"
#include "chat/pack/source.h"
#include "chat/pack/template_syntax.h"

#include <algorithm>
#include <utility>

namespace wherry::chat::jinja {
namespace {

using View = std::u32string_view;

constexpr size_t kLongestTemplate = 256 << 10;
constexpr int kDeepest = 100;

template <typename... Trees>
std::vector<Tree> listOf(Trees... trees) {
  std::vector<Tree> list;
  (list.push_back(std::move(trees)), ...);
  return list;
}

/// The loosest first. No Function means that it is not supported.
const std::vector<std::map<View, std::optional<Function>>> kArithmetic = {
    {{U"+", Function::Add}, {U"-", Function::Subtract}},
    {{U"~", Function::Concatenate}},
    {{U"*", Function::Multiply},
     {U"//", Function::FloorDivide},
     {U"%", Function::Modulo},
     {U"/", {}}},
    {{U"**", {}}}};

const std::map<View, Function> kComparisons = {
    {U"==", Function::Equal},       {U"!=", Function::NotEqual}, {U"<", Function::Less},
    {U"<=", Function::LessOrEqual}, {U">", Function::Greater},   {U">=", Function::GreaterOrEqual},
    {U"in", Function::In}};

class Parser {
public:
  explicit Parser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  Tree parse() { return block({}); }

private:
  /// Bounds the parser's own recursion.
  struct Level {
    explicit Level(Parser& parser) : depth(++parser.depth_) {
      if (depth > kDeepest)
        throw SyntaxError(parser.line(), "it is nested too deeply");
    }
    ~Level() { --depth; }
    int& depth;
  };

  const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  uint32_t line() const { return peek().line; }
  /// A word or a symbol, and else nothing.
  View spelling(size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return token.kind == Token::Name || token.kind == Token::Symbol ? token.text : View();
  }
  bool take(View wanted) { return spelling() == wanted && ++next_; }

  [[noreturn]] void unexpected(const std::string& wanted) const {
    throw SyntaxError(
        line(),
        format("it has {} in place of {}",
               peek().kind == Token::End ? "its end" : quoteShort(toUtf8(peek().text)), wanted));
  }
  void expect(View wanted) {
    if (!take(wanted))
      unexpected(quote(toUtf8(wanted)));
  }
  std::u32string name() {
    if (peek().kind != Token::Name)
      unexpected("a name");
    return tokens_[next_++].text;
  }

  Tree node(Op op, auto... children) {
    return makeTree(op, line(), listOf(std::move(children)...));
  }
  Tree named(Op op, std::u32string text, auto... children) {
    return makeTree(op, line(), listOf(std::move(children)...), std::move(text));
  }
  Tree applied(Function function, auto... arguments) {
    return makeApply(function, line(), listOf(std::move(arguments)...));
  }

  /// Calls `item` for each of those between commas, and takes `end`.
  void untilClosed(View end, auto item) {
    while (!take(end)) {
      item();
      if (!take(U","))
        return expect(end);
    }
  }

  // ---- Statements

  /// Up to a tag that is one of `ends`, whose name is then next. With none, up to the very end.
  Tree block(std::initializer_list<View> ends) {
    Level level(*this);
    std::vector<Tree> statements;
    for (;;) {
      if (peek().kind == Token::Data) {
        statements.push_back(node(Op::Print, named(Op::String, tokens_[next_++].text)));
      } else if (take(U"{{")) {
        statements.push_back(node(Op::Print, tuple()));
        expect(U"}}");
      } else if (take(U"{%")) {
        if (std::ranges::count(ends, spelling()))
          break;
        statements.push_back(statement());
        expect(U"%}");
      } else if (ends.size()) {
        unexpected(format("{{% {} %}}", toUtf8(ends.end()[-1])));
      } else {
        break;
      }
    }
    return makeTree(Op::Block, line(), std::move(statements));
  }

  /// The end of this tag, and what lies between it and one of `ends`.
  Tree body(std::initializer_list<View> ends) {
    take(U":");
    expect(U"%}");
    return block(ends);
  }

  /// A body that is no part of any loop around it.
  Tree ownBody(View end) {
    int loops = std::exchange(loops_, 0);
    Tree tree = body({end});
    expect(end);
    loops_ = loops;
    return tree;
  }

  Tree statement() {
    std::u32string tag = name();
    if (tag == U"if")
      return condition();
    if (tag == U"for")
      return loop();
    if (tag == U"set")
      return assignment();
    if (tag == U"macro")
      return macro();
    if (tag == U"generation")
      return node(Op::Print, node(Op::Capture, ownBody(U"endgeneration")));
    if (loops_ && (tag == U"break" || tag == U"continue"))
      return node(tag == U"break" ? Op::Break : Op::Continue);
    throw SyntaxError(
        line(), format("the tag {} is out of place, or is not supported", quoteShort(toUtf8(tag))));
  }

  Tree condition() {
    std::vector<Tree> branches;
    do {
      branches.push_back(tuple(/*conditional=*/false));
      branches.push_back(body({U"elif", U"else", U"endif"}));
    } while (take(U"elif"));
    if (take(U"else")) {
      branches.push_back({Op::Bool, line(), true});
      branches.push_back(body({U"endif"}));
    }
    expect(U"endif");
    return makeTree(Op::If, line(), std::move(branches));
  }

  Tree target() {
    bool bracketed = take(U"(");
    std::vector<Tree> names;
    do
      names.push_back(named(Op::Name, name()));
    while (take(U","));
    if (bracketed)
      expect(U")");
    return names.size() == 1 ? std::move(names[0]) : makeTree(Op::Tuple, line(), std::move(names));
  }

  Tree loop() {
    Tree names = target();
    expect(U"in");
    Tree items = tuple(/*conditional=*/false), filter = take(U"if") ? expression() : Tree();
    ++loops_;
    Tree each = body({U"else", U"endfor"});
    --loops_;
    Tree otherwise = take(U"else") ? body({U"endfor"}) : Tree();
    expect(U"endfor");
    return node(Op::For, std::move(names), std::move(items), std::move(filter), std::move(each),
                std::move(otherwise));
  }

  Tree assignment() {
    Tree place = target();
    if (place.op == Op::Name && take(U"."))
      place = applied(Function::Item, std::move(place), named(Op::String, name()));
    Tree value = take(U"=") ? tuple() : node(Op::Capture, ownBody(U"endset"));
    return node(Op::Set, std::move(place), std::move(value));
  }

  Tree macro() {
    std::u32string own = name();
    std::vector<Tree> children(1);
    expect(U"(");
    untilClosed(U")", [&] {
      std::u32string parameter = name();
      children.push_back(named(Op::Keyword, parameter, take(U"=") ? expression() : Tree()));
    });
    children[0] = ownBody(U"endmacro");
    return makeTree(Op::Macro, line(), std::move(children), own);
  }

  // ---- Expressions, from the loosest to the tightest

  Tree tuple(bool conditional = true) {
    auto item = [&] { return conditional ? expression() : logical(Op::Or); };
    std::vector<Tree> items = listOf(item());
    if (spelling() != U",")
      return std::move(items[0]);
    while (take(U",") && spelling() != U")" && spelling() != U"}}" && spelling() != U"%}")
      items.push_back(item());
    return makeTree(Op::Tuple, line(), std::move(items));
  }

  Tree expression() {
    Level level(*this);
    Tree value = logical(Op::Or);
    while (take(U"if")) {
      Tree test = logical(Op::Or);
      value = node(Op::Conditional, std::move(test), std::move(value),
                   take(U"else") ? expression() : Tree());
    }
    return value;
  }

  Tree logical(Op op) {
    auto operand = [&] { return op == Op::Or ? logical(Op::And) : negation(); };
    Tree value = operand();
    while (take(op == Op::Or ? U"or" : U"and"))
      value = node(op, std::move(value), operand());
    return value;
  }

  Tree negation() {
    if (!take(U"not"))
      return comparison();
    Level level(*this);
    return applied(Function::Not, negation());
  }

  Tree comparison() {
    Tree value = arithmetic(0);
    for (bool first = true;; first = false) {
      bool negated = spelling() == U"not" && spelling(1) == U"in";
      auto found = kComparisons.find(spelling(negated));
      if (found == kComparisons.end())
        return value;
      next_ += 1 + negated;
      value = applied(found->second, std::move(value), arithmetic(0));
      if (negated)
        value = applied(Function::Not, std::move(value));
      if (!first)
        value = makeUnsupported(line(), "a chain of comparisons");
    }
  }

  Tree arithmetic(size_t rank) {
    if (rank == kArithmetic.size())
      return filtered(signedValue());
    Tree value = arithmetic(rank + 1);
    while (kArithmetic[rank].contains(spelling())) {
      const auto& [symbol, function] = *kArithmetic[rank].find(tokens_[next_++].text);
      Tree right = arithmetic(rank + 1);
      value = function ? applied(*function, std::move(value), std::move(right))
                       : makeUnsupported(line(), "the operator " + toUtf8(symbol));
    }
    return value;
  }

  Tree signedValue() {
    if (spelling() != U"-" && spelling() != U"+")
      return postfix(primary());
    Level level(*this);
    Function function = tokens_[next_++].text == U"-" ? Function::Subtract : Function::Add;
    return applied(function, node(Op::Int), signedValue());
  }

  /// Adds those in brackets, if any are next.
  std::vector<Tree> arguments(std::vector<Tree> all) {
    if (take(U"("))
      untilClosed(U")", [&] {
        if (peek().kind != Token::Name || spelling(1) != U"=") {
          if (!all.empty() && all.back().op == Op::Keyword)
            unexpected("a keyword");
          return all.push_back(expression());
        }
        std::u32string keyword = name();
        ++next_;
        all.push_back(named(Op::Keyword, keyword, expression()));
      });
    return all;
  }

  Tree filtered(Tree value) {
    for (;;) {
      bool isFilter = take(U"|");
      if (!isFilter && !take(U"is"))
        return value;
      bool negated = !isFilter && take(U"not");
      std::u32string function = name();
      std::vector<Tree> given = listOf(std::move(value));
      View next = spelling();
      bool valueIsNext = peek().kind == Token::Symbol
                             ? next == U"[" || next == U"{"
                             : next != U"and" && next != U"or" && next != U"else" && next != U"if";
      if (!isFilter && valueIsNext && testTakesArgument(function))
        given.push_back(postfix(primary()));
      else
        given = arguments(std::move(given));
      value = resolveCall(isFilter ? Use::Filter : Use::Test, function, line(), std::move(given));
      if (negated)
        value = applied(Function::Not, std::move(value));
    }
  }

  Tree subscript(Tree object) {
    auto bound = [&] {
      return spelling() == U":" || spelling() == U"]" ? node(Op::None) : expression();
    };
    Tree first = spelling() == U":" ? node(Op::None) : expression();
    if (!take(U":"))
      return applied(Function::Item, std::move(object), std::move(first));
    Tree last = bound(), step = take(U":") ? bound() : node(Op::None);
    return applied(Function::Slice, std::move(object), std::move(first), std::move(last),
                   std::move(step));
  }

  Tree postfix(Tree value) {
    for (;;) {
      if (take(U"[")) {
        value = subscript(std::move(value));
        expect(U"]");
      } else if (spelling() == U"(") {
        std::vector<Tree> given = arguments({});
        value = value.op == Op::Name
                    ? resolveCall(Use::Global, *value.text, line(), std::move(given))
                    : makeUnsupported(line(), "calling an expression");
      } else if (!take(U".")) {
        return value;
      } else if (peek().kind == Token::Integer) {
        value = applied(Function::Item, std::move(value), primary());
      } else if (std::u32string member = name(); spelling() == U"(") {
        value = resolveCall(Use::Method, member, line(), arguments(listOf(std::move(value))));
      } else {
        value = applied(Function::Item, std::move(value), named(Op::String, member));
      }
    }
  }

  Tree collection(Op op, View end) {
    std::vector<Tree> items;
    untilClosed(end, [&] {
      items.push_back(expression());
      if (op == Op::Dict) {
        expect(U":");
        items.push_back(expression());
      }
    });
    return makeTree(op, line(), std::move(items));
  }

  Tree primary() {
    if (take(U"["))
      return collection(Op::List, U"]");
    if (take(U"{"))
      return collection(Op::Dict, U"}");
    if (take(U"(")) {
      Tree value = spelling() == U")" ? node(Op::Tuple) : tuple();
      expect(U")");
      return value;
    }
    if (peek().kind == Token::Symbol || peek().kind == Token::End)
      unexpected("a value");
    Token token = tokens_[next_++];
    if (token.kind == Token::String) {
      while (peek().kind == Token::String)
        token.text += tokens_[next_++].text;
      return named(Op::String, token.text);
    }
    if (token.kind == Token::Integer && token.text.size() < 10)
      return {Op::Int, token.line, std::stoi(toUtf8(token.text))};
    if (token.kind != Token::Name)
      return makeUnsupported(token.line, "a float, or an integer of over nine digits,");
    auto is = [&](View lower, View capital) {
      return token.text == lower || token.text == capital;
    };
    if (is(U"true", U"True") || is(U"false", U"False"))
      return {Op::Bool, token.line, is(U"true", U"True")};
    return is(U"none", U"None") ? node(Op::None) : named(Op::Name, token.text);
  }

  std::vector<Token> tokens_;
  size_t next_ = 0;
  int depth_ = 0, loops_ = 0;
};

} // namespace

Tree parseTemplate(std::string_view source) {
  if (source.size() > kLongestTemplate)
    throw SyntaxError(
        1, format("it has {} bytes, and the limit is {}", source.size(), kLongestTemplate));
  try {
    return Parser(tokenize(toChars(source, "it"))).parse();
  } catch (const Error& error) {
    throw SyntaxError(1, error.what());
  }
}

} // namespace wherry::chat::jinja
