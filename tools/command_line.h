// One subcommand's arguments: add a row for each, then parse. This keeps CLI11, which is slow to
// compile, in one file.
#pragma once

#include "base/error.h"
#include "base/options/option.h"
#include "tools/terminal.h"

namespace CLI {
class App;
}

namespace wherry {

/// Thrown by parse() once it has answered --help, or completed a flag.
struct HelpShown {};

class CommandLine : public Options {
public:
  CommandLine(const std::string& name, const std::string& summary, std::vector<std::string> words);
  ~CommandLine();

  /// Commands for the end of --help, one a line, each without its `wherry COMMAND`.
  void setExamples(std::string_view examples);
  /// Has parse() print the flags that start with this, and read no words.
  void completeFlag(std::string start) { completing_ = std::move(start); }

  /// The positional argument.
  void addFile(const char* name, Path& file, const char* help) {
    add(name, file, parse::path(), help).required = true;
  }
  void addJson() { add("--json", json, parse::flag(), "Print JSON"); }

  /// Throws a UsageError, or HelpShown.
  void parse();
  /// With the request's options and --json too.
  void parse(auto& request) {
    add(optionsOf(request));
    addJson();
    parse();
  }

  /// Prints the result's JSON if that was asked for, and otherwise has `print` show it.
  void show(const auto& result, const auto& print) const {
    json ? fmt::print("{}\n", toJson(result)) : print(result);
  }

  bool json = false;

private:
  std::unique_ptr<CLI::App> app_;
  std::vector<std::string> words_;
  std::optional<std::string> completing_;
};

} // namespace wherry
