// Transcendental functions as vector polynomials, for float32 and float64. All are within a few
// units in the last place, keep NaN, and reach their limits exactly.
#pragma once

#include "compiler/emit/vector.h"

namespace wherry {

Vector exp(Vector x);
/// Cheaper, for sums in which the extremes do not matter: it gives 0 in place of a denormal, and
/// overflows at 0.7 of the largest number.
Vector expFlushed(Vector x);
Vector log(Vector x);
/// Its relative error grows with |y log x|.
Vector pow(Vector x, Vector y);
Vector sigmoid(Vector x);
Vector tanh(Vector x);
Vector erf(Vector x);
/// For a float64 beyond 10^6, the absolute error of these two grows to about |x| / 10^16.
Vector sin(Vector x);
Vector cos(Vector x);
/// For float32, with no branch and no number wider than 32 bits. They take more instructions.
Vector sinInWords(Vector x);
Vector cosInWords(Vector x);
Vector atan(Vector x);

} // namespace wherry
