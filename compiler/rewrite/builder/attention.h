// Scaled dot-product attention and rotary embeddings, as every importer writes them. Queries, keys
// and values are [batch, heads, sequence, width], and scores are [batch, heads, queries, keys].
#pragma once

#include "compiler/rewrite/builder/expr.h"

namespace wherry::graph {

/// From [batch, sequence, heads * width], and back.
Expr splitHeads(const Expr& x, const Size& heads);
Expr mergeHeads(const Expr& x);

/// Turns the leading pairs of the last axis by the angles whose cosines and sines are given. A
/// pair is two neighbours if `interleaved`, and else an element from each half.
Expr rotate(const Expr& x, const Expr& cosines, const Expr& sines, bool interleaved);

/// A query sees the keys from `first` to before `end`. Each is null for no limit, or is int32 and
/// broadcasts to [batch, heads, queries, 1].
struct KeyRange {
  Expr first, end;
};

/// Each query sees the key at its own position and those before: `window` keys in all, or if that
/// is 0, every one. The first query is at `position`.
KeyRange causalKeys(const Expr& queries, const Operand& position, int64_t window = 0);

struct AttentionOptions {
  double scale = 0;   ///< 0 stands for one over the root of the width.
  double softCap = 0; ///< If it is positive, scores are squeezed into (-softCap, softCap).
  KeyRange visible = {};
  Expr bias = {};  ///< Added to the scores, after the cap.
  Expr sinks = {}; ///< For each query one more score, whose value is 0.
};

/// Each head of the keys and values may serve several adjacent heads of the queries. The result is
/// in float32 or wider, and is 0 for a query that sees no key.
Expr attend(const Expr& queries, const Expr& keys, const Expr& values,
            const AttentionOptions& options);

// The steps of attend(), for an importer whose operator shows what lies between them.

/// Multiplies each head of `shared` by the rows of all the heads of `x` that it serves.
Expr groupedProduct(const Expr& x, const Expr& shared);
/// `x` times `scale`, or if that is 0, over the root of `width`.
Expr scaled(const Expr& x, double scale, const Size& width);
Expr softCap(const Expr& scores, double cap);
/// `scores` with the options' bias added, and -inf for each key that is not visible.
Expr masked(const Expr& scores, const AttentionOptions& options);
/// The softmax of masked scores.
Expr attentionWeights(const Expr& scores, const Expr& sinks = {});

} // namespace wherry::graph
