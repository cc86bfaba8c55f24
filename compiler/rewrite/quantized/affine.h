// Quantised tensors: integers that stand for the real numbers (values - zero) * scale.
#pragma once

#include "compiler/rewrite/builder/expr.h"

namespace wherry::graph {

struct Affine {
  Value values, scale, zero;

  /// Whether one constant, positive scale and one constant zero serve all of it.
  bool isUniform() const;
  /// values - zero, in int32 or int64.
  Expr centred(Builder& g, DType type = DType::I32) const;
};

/// The map of `fn` that gives `x`, or null.
MapOp mapOf(Value x, Fn fn);
/// What `x` is converted from, if that is another type of float; otherwise `x`.
Value beforeFloatCasts(Value x);
/// The operands of the dequantize that gives `x`, if one does.
std::optional<Affine> dequantized(Value x);

/// An integer of 8 or 16 bits.
bool isNarrow(DType type);
inline bool isNarrow(Value x) { return isNarrow(dtypeOf(x)); }
/// The least and the greatest value of an integer type.
std::pair<double, double> limitsOf(DType type);
/// No element of the integer tensor `x` is further from 0, as its type and its making show.
double magnitudeOf(Value x);
/// The most products or elements that `op` adds up for one element of its result.
double termsOf(Operation* op);

/// A copy of `op` that reads other operands, and has a result of `type`.
Value rebuilt(Operation* op, ArrayRef<Value> operands, DType type);
/// Gives the users and the origin of `op` to `value`. It stays until eraseUnused, so what is known
/// of it holds.
void bypass(Operation* op, Value value);

} // namespace wherry::graph
