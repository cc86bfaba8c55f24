// Functions of 16-bit integers, computed with integers alone and rounded as LiteRT rounds them.
// Each takes and gives its 16 bits in an int32. "Q15" is a fraction with 15 bits after the point.
#pragma once

#include "compiler/import/tflite/node.h"

namespace wherry::tflite_import {

using Function = std::function<Expr(const Expr&)>;

/// Any function of floats, along straight lines between 513 points. `x` stands for (x - zero) *
/// scale, and the result for result * resultScale.
Expr interpolated(const Expr& x, const Function& function, double scale, int64_t zero,
                  double resultScale);

/// The operators LOGISTIC, TANH and SOFTMAX (along the last axis) of x * scale, in Q15.
Expr logistic16(const Expr& x, double scale);
Expr tanh16(const Expr& x, double scale);
Expr softmax16(const Expr& x, double scale);

/// The functions of an integer LSTM, in Q15, by a polynomial and Newton's method. `x` has
/// `wholeBits` before its point.
Expr gateLogistic(const Expr& x, int wholeBits);
Expr gateTanh(const Expr& x, int wholeBits);
/// Each row less its mean and over its deviation, with 10 bits after the point. A variance that
/// rounds to 0 counts as `leastVariance`.
Expr normalizeRows(const Expr& x, double leastVariance);

} // namespace wherry::tflite_import
