// Where a schedule could go several ways, it asks. The answer is the cost model's favourite, unless
// tuning has measured a better one. Every candidate must give a correct kernel, whatever was
// answered before, and `wherry tune` tries them in the order given.
#pragma once

#include "base/module/choice.h"
#include "compiler/graph/ops.h"

namespace wherry {

/// One word that names what a layer computes, on what shapes and layouts. It is the same in any
/// model, whatever the weights are.
std::string kernelKeyOf(graph::LayerOp layer);

class Choices {
public:
  Choices() = default;
  Choices(const std::optional<Tuning>& tuning, graph::LayerOp layer);

  /// `candidates` are best by the cost model first, and may repeat. `spell` makes one a word.
  template <typename T, typename Spell>
  T pick(const char* name, const std::vector<T>& candidates, Spell spell) {
    std::vector<std::string> words(candidates.size());
    llvm::transform(candidates, words.begin(), spell);
    return candidates[pickWord(name, words)];
  }
  int64_t pick(const char* name, const Dims& candidates) {
    return pick(name, candidates, [](int64_t number) { return std::to_string(number); });
  }

  /// Both are empty without tuning.
  const std::string& kernel() const { return kernel_; }
  const std::vector<Choice>& asked() const { return asked_; }

private:
  size_t pickWord(const std::string& name, const std::vector<std::string>& words);

  std::string kernel_;
  Answers answers_;
  std::vector<Choice> asked_;
};

} // namespace wherry
