// One module with code for several targets. The most modest is the module's own, so a loader that
// knows nothing of variants runs that. The others are in notes, and all share one pool of weights.
#pragma once

#include "compiler/link/link.h"

namespace wherry {

/// In order of preference, with any that no device would choose left out. Throws if they cannot
/// share a file.
std::vector<Target> orderVariants(std::vector<Target> targets);

class VariantLinker {
public:
  /// Those of the programs so far, with which the next one's must start.
  const std::vector<WeightBlock>& weights() const { return last_.weights; }

  /// Variants are added in order of preference, and the last must be a program.
  void add(Program program, const Target& target, const Path& dumpFolder);
  /// A DSP's variant is a module in itself, which goes to the DSP whole.
  void addModule(const Path& module, ModuleInfo info);

  ModuleInfo write(const OutputOptions& options, const Path& output);

private:
  /// Makes the last program a variant of whatever follows it.
  void demoteLast();

  Program last_;
  std::optional<Target> lastTarget_;
  std::vector<Object> lastCode_, code_;
  std::vector<ModuleInfo> variants_;
  std::string notes_;
  int64_t countedWeights_ = 0;
};

} // namespace wherry
