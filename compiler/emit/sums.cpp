#include "compiler/emit/sums.h"

#include "compiler/emit/functions.h"

#include <cmath>

namespace wherry {
void carry(Vector& total, Vector& rest) {
  Vector sum = total + rest;
  rest = select(abs(sum) < sum.like(INFINITY), rest - (sum - total), sum.like(0));
  total = sum;
}

Vectors loopOfSums(Emitter& k, Index begin, Index end, int64_t step, const SumLength& length,
                   const Vectors& initial, function_ref<Vectors(Index, Vectors)> body) {
  if (initial.empty() || !isFloat(initial[0].type()) || length.rounds == 1 || length.isShort())
    return k.loop(begin, end, step, initial, body);
  // A few sums stay in registers beside their totals, so they can afford shorter blocks.
  int64_t terms = initial.size() <= 4 ? kTermsInBlock / 4 : kTermsInBlock;
  int64_t block = std::max<int64_t>(terms / length.termsPerRound, 1) * step;
  // The sums of the block, and then the totals.
  size_t count = initial.size();
  Vectors state = initial;
  for (const Vector& sum : initial)
    state.push_back(sum.like(0));
  state = k.loop(begin, end, block, state, [&](Index at, const Vectors& before) {
    auto carried = [&] {
      Vectors both = before;
      for (size_t v = 0; v < count; ++v)
        carry(both[count + v], both[v]);
      return both;
    };
    Vectors after = k.choose(begin < at, carried, before);
    Vectors sums = ArrayRef(after).take_front(count).vec();
    llvm::copy(k.loop(at, at + min(end - at, block), step, sums, body), after.begin());
    return after;
  });
  Vectors totals;
  for (size_t v = 0; v < count; ++v)
    totals.push_back(state[count + v] + state[v]);
  return totals;
}

void foldRunning(Emitter& k, graph::Fn fn, DType type, Index end, const SumLength& length,
                 function_ref<Vector(Index)> term, function_ref<void(Index, Vector)> store) {
  bool carries = fn == graph::Fn::Add && isFloat(type) && !length.isShort();
  Vectors nothing(1 + carries, identity(k, fn, type, 1));
  k.loop(0, end, 1, nothing, [&](Index at, Vectors state) {
    state.back() = apply(fn, {state.back(), term(at)});
    if (carries)
      carry(state[0], state[1]);
    store(at, state[0]);
    return state;
  });
}

} // namespace wherry
