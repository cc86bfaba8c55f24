// A module: the code of each method for each target, over one pool of weights.
#pragma once

#include "compiler/link/link.h"
#include "compiler/link/metadata.h"

namespace wherry {

/// In order of preference, with any that no device would choose left out. Throws if they cannot
/// share a file.
std::vector<Target> orderVariants(std::vector<Target> targets);

class VariantLinker {
public:
  /// Those of the variants so far, with which the next one's must start.
  const std::vector<WeightBlock>& weights() const { return weights_; }

  /// Variants are added in order of preference, and the last must be one of these.
  void add(Methods methods, const Target& target, const Path& dumpFolder);
  /// A DSP's variant is a module in itself, which goes to the DSP whole.
  void addModule(const Path& module, const ModuleInfo& info);

  ModuleInfo write(const OutputOptions& options, const Path& output,
                   const Attachments& attachments = {});

private:
  struct Variant {
    Target target;
    std::vector<Object> code;
    std::vector<ModuleInfo> methods;
    int64_t weightsEnd = 0;
    std::string module;
  };

  std::vector<Variant> variants_;
  std::vector<WeightBlock> weights_;
  int64_t weightBytes_ = 0;
};

} // namespace wherry
