#include "base/options/option.h"

#include "base/error.h"

#include <algorithm>
#include <charconv>

namespace wherry {
namespace {

template <typename Number>
[[noreturn]] void failToRead(const std::string& option, std::string_view text) {
  throw UsageError(format("{} takes a {}number, and {} is not one that it can hold", option,
                          std::is_integral_v<Number> ? "whole " : "", quote(text)),
                   "see the command's --help");
}

template <typename Number>
Number numberIn(std::string_view text, const std::string& option) {
  std::string_view digits = text.substr(std::min(text.find_first_not_of(' '), text.size()));
  Number number{};
  auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (error != std::errc() || end != digits.end())
    failToRead<Number>(option, text);
  return number;
}

} // namespace

std::string Argument::text() const {
  if (numbers)
    throw UsageError(format("{} takes text, and was given a number", option), "give it a string");
  return key ? *key + "=" + word : word;
}

template <typename Number>
std::vector<Number> Argument::list(double low, double high, std::string_view separator) const {
  std::vector<double> values = numbers && !key ? *numbers : std::vector<double>();
  std::string all = numbers && !key ? "" : text();
  for (size_t start = 0; !all.empty() && start <= all.size();) {
    size_t end = std::min(all.find(separator, start), all.size());
    values.push_back(numberIn<Number>(all.substr(start, end - start), option));
    start = end + separator.size();
  }
  for (double value : values) {
    if (value < low || value > high)
      throw UsageError(format("{} cannot be {}", option, value),
                       std::isinf(high) ? format("give at least {}", low)
                                        : format("give a value from {} to {}", low, high));
    if (!(std::fabs(value) <= double(std::numeric_limits<Number>::max())) || Number(value) != value)
      failToRead<Number>(option, format("{}", value));
  }
  return {values.begin(), values.end()};
}

template <typename Number>
Number Argument::number(double low, double high) const {
  std::vector<Number> all = list<Number>(low, high);
  if (all.size() != 1)
    failToRead<Number>(option, numbers ? "a list" : word);
  return all[0];
}

template std::vector<int> Argument::list(double, double, std::string_view) const;
template std::vector<int64_t> Argument::list(double, double, std::string_view) const;
template std::vector<double> Argument::list(double, double, std::string_view) const;
template int Argument::number(double, double) const;
template int64_t Argument::number(double, double) const;
template double Argument::number(double, double) const;

Parser<bool> parse::flag() {
  return {Arity::None, "bool", [](bool& to, const Argument&) { to = true; }};
}

Parser<std::string> parse::text() {
  return {Arity::One, "str", [](std::string& to, const Argument& a) { to = a.text(); }};
}

Parser<Path> parse::path() {
  return {Arity::One, "StrPath", [](Path& to, const Argument& a) { to = a.text(); }};
}

Parser<std::vector<std::string>> parse::texts(std::string annotation) {
  return {Arity::Many, std::move(annotation),
          [](std::vector<std::string>& to, const Argument& a) { to.push_back(a.text()); }};
}

std::string Option::keyword() const {
  std::string word = flag().substr(2);
  std::ranges::replace(word, '-', '_');
  return word;
}

void refuse(const Given& given, const std::vector<std::string>& flags, std::string_view cause,
            const std::string& hint) {
  for (const std::string& flag : flags)
    if (auto found = given.find(flag); found != given.end())
      throw UsageError(format("{}, so {} can do nothing", cause, found->second), hint);
}

Option& Options::add(std::string_view spelling, std::string help, Arity arity,
                     std::string annotation, std::function<void(const Argument&)> read) {
  std::string names(spelling.substr(0, spelling.find(' ')));
  std::string placeholder(spelling.substr(std::min(names.size() + 1, spelling.size())));
  return add({names, placeholder, std::move(help), arity, std::move(annotation), std::move(read)});
}

Option& Options::add(const Option& option) {
  auto earlier = std::ranges::find(rows, option.flag(), &Option::flag);
  return earlier == rows.end() ? rows.emplace_back(option) : *earlier = option;
}

void Options::add(const Options& others) {
  given = given ? given : others.given;
  for (const Option& option : others.rows)
    add(option);
}

void Options::set(const Option& option, const Argument& argument) const {
  // An unset shell variable must not pass for a flag that was left out.
  if (option.arity != Arity::None && argument.word.empty() && !argument.key && !argument.numbers)
    throw UsageError(format("{} is empty", argument.option), "give it a value, or leave it out");
  option.read(argument);
  if (given)
    (*given)[option.flag()] = argument.option;
}

} // namespace wherry
