// An option is declared once, as a row: its spelling, the member that it sets, a parser and a line
// of help. A command's flags and a Python function's keywords are both read from such rows.
#pragma once

#include "base/os/file.h"

#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace wherry {

/// One value of an option. A command line has only words, and a program has keys and numbers too.
struct Argument {
  std::string option; ///< As the user knows it: "--max-arena", or "max_arena".
  std::string word;
  std::optional<std::string> key;
  std::optional<std::vector<double>> numbers;

  /// The word, after any "KEY=". This and the next two throw a UsageError if it is no such thing.
  std::string text() const;
  /// Number is int, int64_t or double. In a word, `separator` stands between them.
  template <typename Number>
  std::vector<Number> list(double low, double high, std::string_view separator = ",") const;
  template <typename Number>
  Number number(double low, double high) const;
};

/// How many values an option takes.
enum class Arity { None, One, Many };

template <typename Member>
struct Parser {
  Arity arity;
  std::string annotation; ///< Of its Python keyword.
  std::function<void(Member&, const Argument&)> read;
};

namespace parse {

Parser<bool> flag();
Parser<std::string> text();
Parser<Path> path();
Parser<std::vector<std::string>> texts(std::string annotation = "str | Sequence[str]");
/// Each is [NAME=]FILE, for which Python may give arrays.
inline Parser<std::vector<std::string>> tensors() { return texts("Tensors"); }

template <typename Member = int>
Parser<Member> integer(double low, double high = INFINITY) {
  return {Arity::One, "int", [=](Member& to, const Argument& a) { to = a.number<int>(low, high); }};
}

template <typename Member = double>
Parser<Member> real(double low, double high = INFINITY) {
  return {Arity::One, "float",
          [=](Member& to, const Argument& a) { to = a.number<double>(low, high); }};
}

} // namespace parse

struct Option {
  std::string names; ///< "-o,--output", or "MODEL" for a positional argument.
  std::string placeholder, help;
  Arity arity;
  std::string annotation;
  std::function<void(const Argument&)> read;
  bool required = false;

  /// "--max-arena"
  std::string flag() const { return names.substr(names.rfind(',') + 1); }
  /// "max_arena"
  std::string keyword() const;
};

/// The flags of the options that the user has set, each with the name by which they did.
using Given = std::map<std::string, std::string>;

/// Throws a UsageError, which starts with `cause`, if any of `flags` was given. No option is ever
/// ignored in silence.
void refuse(const Given& given, const std::vector<std::string>& flags, std::string_view cause,
            const std::string& hint);

/// Rows that are bound to the members of a structure, which must outlive them.
class Options {
public:
  /// `spelling` is the names, then a space and any placeholder: "-o,--output OUT". A row takes the
  /// place of an earlier one for the same flag.
  template <typename Member>
  Option& add(std::string_view spelling, Member& member, const Parser<Member>& parser,
              std::string help) {
    return add(spelling, std::move(help), parser.arity, parser.annotation,
               [&member, read = parser.read](const Argument& a) { read(member, a); });
  }
  Option& add(const Option& option);
  void add(const Options& others);

  /// Reads one value, and notes that it was given.
  void set(const Option& option, const Argument& argument) const;

  std::vector<Option> rows;
  Given* given = nullptr;

private:
  Option& add(std::string_view spelling, std::string help, Arity arity, std::string annotation,
              std::function<void(const Argument&)> read);
};

} // namespace wherry
