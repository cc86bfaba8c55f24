// What the recurrent operators share. They keep their state in variable tensors. The inputs of all
// steps are projected by one matrix product, and a loop does the rest.
#pragma once

#include "compiler/import/tflite/weights.h"

namespace wherry::tflite_import {

/// LiteRT works these factors out in floats.
Factors floatFactors(const Weights& weights, double before, double after);
/// Rows of a quantised tensor by the transpose of a matrix.
Expr integerProduct(const Expr& rows, const Declared& tensor, const Weights& weights);

/// Gives the next states from the last ones. The first state is also the output.
using Step = std::function<Exprs(const Expr& projected, const Exprs& states)>;

/// Input `at`, read in one direction.
struct Sequence {
  /// As [steps, batch, features], in the order in which they are taken.
  Expr steps() const;
  /// Runs the steps, and leaves the last states in the variable tensors from input `first` on.
  Expr unfold(const Expr& projected, size_t first, const Shape& widths, const Step& step) const;

  const Node& node;
  size_t at;
  bool timeMajor, backwards = false;
};

/// The results of a bidirectional operator. Both directions read an auxiliary input that has
/// weights, beside the first input. One that has none is what the backward direction reads.
Values bothWays(const Node& node, size_t auxiliary, bool isWeighted, bool timeMajor, bool merges,
                llvm::function_ref<Expr(const Sequence&, const Expr& auxiliary)> run);

template <typename Options>
bool isTimeMajor(const Options& options) {
  if constexpr (requires { options.time_major(); })
    return options.time_major();
  return true;
}

} // namespace wherry::tflite_import
