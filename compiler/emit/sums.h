// Long sums of floats. A total stops noticing terms that it dwarfs: a million additions of 0.1 in
// float32 are 1% off. So a long sum is made in blocks, and what each block's sum loses as it joins
// the total is where the next block starts. The error is then that of one block, at any length.
#pragma once

#include "compiler/emit/emitter.h"

namespace wherry {

/// A sum is in blocks of this many terms.
constexpr int64_t kTermsInBlock = 1024;

struct SumLength {
  Size rounds;
  int64_t termsPerRound = 1;
  /// Up to this many terms are added in one go. No usual layer has more, so those pay nothing.
  int64_t mostAtOnce = 8 * kTermsInBlock;

  bool isShort() const { return Size(mostAtOnce).isAtLeast(rounds * termsPerRound); }
};

/// Moves as much of `rest` to `total` as that can hold.
void carry(Vector& total, Vector& rest);

/// Emitter::loop(), for a `body` that only adds terms to the values that it carries.
Vectors loopOfSums(Emitter& k, Index begin, Index end, int64_t step, const SumLength& length,
                   const Vectors& initial, function_ref<Vectors(Index, Vectors)> body);

/// Folds `term(i)` for each i below `end`, and gives `store` the fold so far each time.
void foldRunning(Emitter& k, graph::Fn fn, DType type, Index end, const SumLength& length,
                 function_ref<Vector(Index)> term, function_ref<void(Index, Vector)> store);

} // namespace wherry
