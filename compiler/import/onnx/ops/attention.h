// The parts of scaled dot-product attention. Queries, keys and values are [batch, heads, sequence,
// width], and scores are [batch, heads, queries, keys].
#pragma once

#include "compiler/import/onnx/node.h"

namespace wherry::onnx_import {

/// From [batch, sequence, heads * width], and back.
Expr splitHeads(const Expr& x, const Size& heads);
Expr mergeHeads(const Expr& x);

/// Each head of the keys may serve several adjacent heads of the queries. A scale of 0 stands for
/// one over the root of the width.
Expr scoresOf(const Expr& query, const Expr& key, double scale);
/// Squeezes scores into (-cap, cap), if the cap is positive.
Expr softCap(const Expr& scores, double cap);
/// For each query and key, how far the key is behind. The first query is at `offset`.
Expr distancesOf(const Expr& scores, const Operand& offset);
Expr mixValues(const Expr& weights, const Expr& value);

/// Turns the leading pairs of the last axis by the angles whose cosines and sines are given. A
/// pair is two neighbours if `interleaved`, and else an element from each half.
Expr rotate(const Expr& x, const Expr& cosines, const Expr& sines, bool interleaved);

} // namespace wherry::onnx_import
