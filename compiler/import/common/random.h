// Random numbers, as a pure function of the model's seed (base/module/seed.h). Each operator has a
// key of its own, and an element's position is the counter. So the numbers depend on neither the
// target nor the number of threads, and the reference evaluator draws the same ones.
#pragma once

#include "compiler/rewrite/builder/expr.h"

namespace wherry::graph {

/// The input that a model with random operators gains, after its own. It is `repeatable` if the
/// model gives each of them a seed.
TensorInfo seedInput(bool repeatable);
/// The output that it gains, after its own, as kSeedOutput.
Expr nextSeed(const Expr& seed);

/// Gives each operator its key.
class RandomKeys {
public:
  explicit RandomKeys(const Expr& seed) : seed_(seed) {}

  /// A uint64 scalar, which also differs in each round of the loops that are being built. Operators
  /// that the model gives equal seeds, `own`, get equal keys.
  Expr next(const std::string& node, std::optional<uint64_t> own = {});

private:
  Expr seed_;
  std::map<std::string, uint64_t> uses_;
};

/// Philox4x32-10, of Salmon, Moraes, Dror and Shaw (2011): uint32 [4, blocks] from counters of that
/// type and shape, and a key whose low half is the first word.
Expr philox(const Expr& counters, const Expr& key);

/// In [0, 1). The result is float64 if `type` is, and otherwise float32.
Expr drawUniform(const Expr& key, const Shape& shape, DType type = DType::F32);
/// The same for the standard normal distribution.
Expr drawNormal(const Expr& key, const Shape& shape, DType type = DType::F32);
/// int32 [batch, count], from logits [batch, classes].
Expr drawClasses(const Expr& key, const Expr& logits, const Size& count);

} // namespace wherry::graph
