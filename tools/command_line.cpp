#include "tools/command_line.h"

#include "base/error.h"
#include "base/text.h"
#include "tools/completion.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <charconv>
#include <cmath>

namespace wherry {

CommandLine::CommandLine(const std::string& name, const std::string& summary,
                         std::vector<std::string> words)
    : app_(std::make_unique<CLI::App>(summary, "wherry " + name)), words_(std::move(words)) {
  app_->get_formatter()->column_width(34);
}

CommandLine::~CommandLine() = default;

void CommandLine::setExamples(std::string_view examples) {
  std::string text = "Examples:";
  for (const std::string& example : CLI::detail::split(std::string(examples), '\n'))
    text += format("\n  {}{}{}", app_->get_name(), example.empty() ? "" : " ", example);
  app_->footer(text);
}

template <typename T>
void CommandLine::option(const std::string& names, const std::string& placeholder, T& value,
                         const std::string& help, bool required) {
  constexpr bool kRepeats = std::is_same_v<T, std::vector<std::string>>;
  auto store = [&value, flag = names.substr(names.rfind(',') + 1)](const CLI::results_t& words) {
    if constexpr (kRepeats)
      value = words;
    else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, Path>)
      value = words.at(0);
    else
      value = parseNumber<typename T::value_type>(words.at(0), flag);
    // An unset shell variable must not pass for a flag that was left out.
    if (std::ranges::count(words, ""))
      throw UsageError(format("{} is empty", flag), "give it a value, or leave it out");
    return true;
  };
  CLI::Option* added = app_->add_option(names, CLI::callback_t(store), help);
  added->type_name(placeholder)->required(required);
  if (kRepeats)
    added->take_all();
}

#define WHERRY_OPTION_TYPE(T)                                                                      \
  template void CommandLine::option<T>(const std::string&, const std::string&,                     \
                                       std::add_lvalue_reference_t<T>, const std::string&, bool)
WHERRY_OPTION_TYPE(std::string);
WHERRY_OPTION_TYPE(Path);
WHERRY_OPTION_TYPE(std::vector<std::string>);
WHERRY_OPTION_TYPE(std::optional<int>);
WHERRY_OPTION_TYPE(std::optional<double>);

void CommandLine::flag(const std::string& names, bool& value, const std::string& help) {
  app_->add_flag_callback(names, [&value] { value = true; }, help);
}

void CommandLine::parse() {
  auto flags = [&] {
    std::vector<std::string> names;
    for (const CLI::Option* option : app_->get_options())
      for (const std::string& name : option->get_lnames())
        names.push_back("--" + name);
    return names;
  };
  if (completing_) {
    offer(flags(), *completing_);
    throw HelpShown();
  }
  try {
    app_->parse(std::vector(words_.rbegin(), words_.rend()));
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app_->help());
    throw HelpShown();
  } catch (const CLI::ParseError& error) {
    // A misspelt flag is the likely cause of whatever else is missing.
    std::vector<std::string> all = flags();
    for (const std::string& word : app_->remaining())
      if (word.starts_with("--"))
        throw UsageError(
            CLI::ExtrasError({word}).what(),
            format("{}see `{} --help`", suggest(word, {all.begin(), all.end()}), app_->get_name()));
    throw UsageError(error.what(), format("see `{} --help`", app_->get_name()));
  }
}

template <typename Number>
Number parseNumber(std::string_view text, std::string_view flag) {
  std::string_view digits = text.substr(std::min(text.find_first_not_of(' '), text.size()));
  Number number{};
  auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (error != std::errc() || end != digits.end() || !std::isfinite(number))
    throw UsageError(format("{} takes a {}number, and {} is not one that it can hold", flag,
                            std::is_integral_v<Number> ? "whole " : "", quote(text)),
                     "see the command's --help");
  return number;
}

template <typename Number>
std::vector<Number> parseNumbers(std::string_view text, std::string_view flag,
                                 std::string_view separators) {
  std::vector<Number> numbers;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    size_t end = std::min(text.find_first_of(separators, start), text.size());
    numbers.push_back(parseNumber<Number>(text.substr(start, end - start), flag));
    start = end + 1;
  }
  return numbers;
}

template int parseNumber(std::string_view, std::string_view);
template int64_t parseNumber(std::string_view, std::string_view);
template double parseNumber(std::string_view, std::string_view);
template std::vector<int> parseNumbers(std::string_view, std::string_view, std::string_view);
template std::vector<int64_t> parseNumbers(std::string_view, std::string_view, std::string_view);
template std::vector<double> parseNumbers(std::string_view, std::string_view, std::string_view);

void requireWithin(std::optional<double> value, double low, double high, std::string_view flag) {
  if (value && (*value < low || *value > high))
    throw UsageError(format("{} cannot be {}", flag, *value),
                     std::isinf(high) ? format("give at least {}", low)
                                      : format("give a value from {} to {}", low, high));
}

void requireWritable(const Path& output, const std::vector<Path>& sources) {
  for (const Path& source : sources)
    if (std::error_code ignored; std::filesystem::equivalent(output, source, ignored))
      throw Error(format("writing {} would destroy what it is made from", quote(output.string())),
                  "give the output another name");
  PendingFile trial(output);
}

} // namespace wherry
