// Operations on arrays that mean the same in every model format.
#pragma once

#include "compiler/rewrite/builder/expr.h"

namespace wherry::graph {

/// NumPy's, of three tensors with one element each. Runtimes differ in the type in which they count
/// the steps of floats.
Value arange(const Expr& first, const Expr& end, const Expr& step, DType counting = DType::F64);
/// One size may be -1, and is then inferred. With `zeroCopies`, 0 stands for the input's size.
Value reshapeInferring(const Expr& x, const Shape& asked, bool zeroCopies);
/// Without `axes`, or without every axis of size 1 if there are none.
Value squeezeAll(const Expr& x, const Axes& axes);
/// Whether a symbolic size is 1 would decide the rank of that, so none of `sizes` may be.
void requireNotOne(Builder& g, const Shape& sizes);
Value tile(const Expr& x, const Shape& repeats);
/// Python's from:to:by on each of `axes`.
Value sliceBetween(const Expr& whole, const Axes& axes, const Shape& from, const Shape& to,
                   const Shape& by);
Values split(const Expr& x, int64_t axis, const Shape& lengths);

/// For each position of a padded axis, the input's position that fills it. `mode` is NumPy's: edge,
/// wrap, reflect or symmetric.
Value sourcesOfPadding(Builder& g, const std::string& mode, const Size& size, const Size& before,
                       const Size& after);

/// Row-major positions from coordinates that may count from the end. A coordinate out of range
/// gives a position out of range, so that the run fails and does not land on another row.
Expr checkedPositions(Exprs coordinates, const Shape& shape);
/// The last axis of `indices` holds a coordinate for each axis of `shape`.
Expr positionsOfTuples(const Expr& indices, const Shape& shape);
/// The tuples index the axes of `x` from `first` to before `end`; those before are a batch.
Expr gatherTuples(const Expr& x, const Expr& indices, int64_t first, int64_t end);

/// Where the first or the last maximum or minimum lies along an axis, which is kept.
Expr positionOfExtreme(const Expr& x, int64_t axis, Fn extreme, bool last);

Expr gelu(const Expr& x, bool byTanh);

} // namespace wherry::graph
