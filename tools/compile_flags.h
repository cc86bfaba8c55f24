// The flags of every subcommand that may compile.
#pragma once

#include "base/module/module_info.h"
#include "base/module/target_info.h"
#include "base/options/compile.h"
#include "tools/command_line.h"
#include "tools/tuning_flag.h"

namespace wherry {

class CompileFlags {
public:
  /// --shape, --dim and --freeze.
  void declareShapes(CommandLine& line);
  /// Those, and all others but --input.
  void declare(CommandLine& line);
  /// --input, for a command that reads no inputs.
  void declareCameras(CommandLine& line);

  /// As given to the first -t, or empty.
  std::string target() const { return targets_.empty() ? "" : targets_[0]; }
  /// As given to the others.
  std::span<const std::string> variants() const {
    return std::span(targets_).subspan(targets_.empty() ? 0 : 1);
  }
  bool hasTuning() const { return tuning_.given(); }
  /// `file` is the model, which says how to read the values that are to be frozen. `cameras` are
  /// further values of --input.
  CompileOptions options(const Path& file, std::vector<std::string> cameras = {}) const;
  /// Adds what depends on the first target, which `options` leaves out, and the other targets.
  void addTargets(CompileOptions& options, const TargetInfo& first,
                  std::optional<int> threads = {}) const;

private:
  void requireModel(const Path& file, const CompileOptions& options) const;

  std::string name_, signature_, precision_;
  std::vector<std::string> targets_, shapes_, dims_, frozen_, cameras_, states_, cutInputs_,
      cutOutputs_, functions_;
  Path dumpFolder_;
  std::string maxArena_;
  bool roundOnce_ = false;
  TuningFlag tuning_;
};

/// A compiled module's inputs, with the sizes that it leaves open fixed by --shape and --dim.
std::vector<TensorInfo> narrowInputs(std::vector<TensorInfo> inputs, const CompileOptions& options);

} // namespace wherry
