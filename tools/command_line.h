// One subcommand's arguments: declare each with the variable that receives it, then parse. This
// keeps CLI11, which is slow to compile, in one file.
#pragma once

#include "base/os/file.h"

#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace wherry {

/// Thrown by parse() once it has answered --help, or completed a flag.
struct HelpShown {};

class CommandLine {
public:
  CommandLine(const std::string& name, const std::string& summary, std::vector<std::string> words);
  ~CommandLine();

  /// Commands for the end of --help, one a line, each without its `wherry COMMAND`.
  void setExamples(std::string_view examples);
  /// Has parse() print the flags that start with this, and read no words.
  void completeFlag(std::string start) { completing_ = std::move(start); }

  /// `names` is "-o,--output", or "MODEL" for a positional argument. T is std::string, Path,
  /// std::optional of int or double, or std::vector<std::string> for a flag that may be repeated.
  template <typename T>
  void option(const std::string& names, const std::string& placeholder, T& value,
              const std::string& help, bool required = false);
  template <typename T>
  void required(const std::string& names, const std::string& placeholder, T& value,
                const std::string& help) {
    option(names, placeholder, value, help, true);
  }
  void flag(const std::string& names, bool& value, const std::string& help);

  /// Throws a UsageError, or HelpShown.
  void parse();

private:
  std::unique_ptr<CLI::App> app_;
  std::vector<std::string> words_;
  std::optional<std::string> completing_;
};

/// All of `text` as a finite int, int64_t or double. `flag` is for the UsageError if it is not one.
template <typename Number>
Number parseNumber(std::string_view text, std::string_view flag);

/// Likewise for numbers with any of `separators` between them.
template <typename Number>
std::vector<Number> parseNumbers(std::string_view text, std::string_view flag,
                                 std::string_view separators = ",");

/// Throws a UsageError if the value was given and is outside these bounds.
void requireWithin(std::optional<double> value, double low, double high, std::string_view flag);

/// Finds out before any work is done that `output` cannot be written, or is one of `sources`.
void requireWritable(const Path& output, const std::vector<Path>& sources);

} // namespace wherry
