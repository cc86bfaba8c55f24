// The flags of every subcommand that may compile.
#pragma once

#include "base/compile_options.h"
#include "base/module_info.h"
#include "tools/command_line.h"
#include "tools/tuning_flag.h"

namespace wherry {

class CompileFlags {
public:
  /// --shape, --dim and --freeze.
  void declareShapes(CommandLine& line);
  /// Those, and -t, --name and --dump-ir.
  void declare(CommandLine& line);

  /// As given to -t, or empty.
  const std::string& target() const { return target_; }
  /// What it reads depends on the target, so `options` leaves it out.
  const TuningFlag& tuning() const { return tuning_; }
  /// `file` is the model, which says how to read the values that are to be frozen.
  CompileOptions options(const Path& file) const;

private:
  std::string target_, name_, signature_, precision_;
  std::vector<std::string> shapes_, dims_, frozen_;
  Path dumpFolder_;
  std::string maxArena_;
  bool roundOnce_ = false;
  TuningFlag tuning_;
};

/// A compiled module's inputs, with the sizes that it leaves open fixed by --shape and --dim.
std::vector<TensorInfo> narrowInputs(std::vector<TensorInfo> inputs, const CompileOptions& options);

} // namespace wherry
