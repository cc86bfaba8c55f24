// What all language models have alike, from outside. `prefill` takes any number of tokens and
// `decode` one, and each gives the logits of the token that comes next; `score` gives those that
// follow each token. The states are every layer's keys and values, whose length is the position.
#pragma once

#include "compiler/import/pretrained/pretrained.h"
#include "compiler/rewrite/builder/expr.h"

namespace wherry::language {

using graph::Expr;
using graph::Exprs;

/// The limits on a model's settings.
constexpr int64_t kMostLayers = 1024, kMostHeads = 1024, kWidestHead = 4096, kWidest = 1 << 24;
constexpr int64_t kLongestContext = 1 << 24;

struct CacheShape {
  int64_t layers, heads, headWidth;
  /// The most tokens that it holds, unless --dim says otherwise.
  int64_t context;
};

/// One call of a method.
struct Step {
  Expr tokens;
  /// The keys and then the values of each layer in turn, as float16 [1, heads, past, width].
  Exprs cache;
  Size past;
  int64_t context;
  bool scoresEveryToken;
};

class LanguageModel : public Pretrained {
public:
  explicit LanguageModel(const CacheShape& cache) : cache_(cache) {}

  std::vector<std::string> methods() const final { return {"prefill", "decode"}; }
  std::vector<std::string> extraMethods() const final { return {"score"}; }
  std::vector<std::string> states(const std::vector<std::string>&) const final;
  std::vector<TensorInfo> inputs(const std::string& method,
                                 const ImportOptions& options) const final;
  Graph import(mlir::ModuleOp module, const std::string& method,
               const ImportOptions& options) override;

private:
  /// Adds the tokens to the step's cache, and gives float32 logits, with a row for each token that
  /// is scored.
  virtual Expr forward(Step& step, const ImportOptions& options) = 0;

  CacheShape cache_;
};

} // namespace wherry::language
