#include "tools/command_line.h"

#include "base/error.h"
#include "base/text.h"
#include "tools/completion/completion.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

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

void CommandLine::parse() {
  for (const Option& option : rows) {
    if (option.arity == Arity::None) {
      app_->add_flag_callback(option.names, [&] { set(option, {option.flag()}); }, option.help);
      continue;
    }
    auto store = [&](const CLI::results_t& words) {
      for (const std::string& word : words)
        set(option, {option.flag(), word});
      return true;
    };
    CLI::Option* added = app_->add_option(option.names, CLI::callback_t(store), option.help);
    added->type_name(option.placeholder)->required(option.required);
    if (option.arity == Arity::Many)
      added->take_all();
  }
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

} // namespace wherry
