// How a decoder's forward pass comes by its matrices: as they are stored, or rounded for --weights.
//
// Rounding is twice as accurate if it knows which of a product's inputs are large. That is a trait
// of the model far more than of the text, so a rehearsal on a few made-up tokens finds it out.
#pragma once

#include "compiler/import/language/description.h"
#include "compiler/import/language/language_model.h"

namespace wherry::language {

/// Of each of a matrix's inputs, by the matrix's name. Names here have no ".weight".
using MeanSquares = std::map<std::string, std::vector<float>>;

class Matrices {
public:
  Matrices(const Description& description, Checkpoint& weights)
      : d_(description), weights_(weights) {}
  virtual ~Matrices() = default;

  virtual Expr embed(const Expr& tokens);
  virtual Expr multiply(const Expr& x, const std::string& name, int64_t width);

protected:
  const Description& d_;
  Checkpoint& weights_;
};

/// For a pass over constants, which the builder folds. It works out the products here and now,
/// from the file's own bytes, since the reference evaluator would take minutes.
class Rehearsal final : public Matrices {
public:
  using Matrices::Matrices;

  /// The tokens, after an empty cache.
  Step start(graph::Builder& g) const;
  Expr embed(const Expr& tokens) override;
  Expr multiply(const Expr& x, const std::string& name, int64_t width) override;
  /// Notes the input of a product whose result nothing needs.
  void observe(const Expr& x, const std::string& name);

  MeanSquares found;
};

/// It serves one graph.
class RoundedMatrices final : public Matrices {
public:
  RoundedMatrices(const Description& description, Checkpoint& weights, int bits,
                  const MeanSquares& inputs)
      : Matrices(description, weights), bits_(bits), inputs_(inputs) {}

  Expr embed(const Expr& tokens) override;
  Expr multiply(const Expr& x, const std::string& name, int64_t width) override;

private:
  int bitsOf(const std::string& name) const;
  Rounding roundingOf(const std::string& name) const;

  int bits_;
  const MeanSquares& inputs_;
  /// Products that share an input share it once it is divided by the columns' gains, too.
  llvm::DenseMap<Value, Expr> divided_;
};

} // namespace wherry::language
