// How LiteRT's reference kernels scale and round integers.
#pragma once

#include "compiler/import/tflite/node.h"

namespace wherry::tflite_import {

/// One for the whole tensor, or one for each channel.
using Factors = std::vector<double>;

/// x * factor, as an int32. An int32 is multiplied by 31 bits and rounded twice, as gemmlowp does;
/// an int64 is multiplied by 15 bits and rounded once. Under a factor of 2^16 or more, where
/// any x but 0 overflows 16 bits, a product saturates and does not wrap.
Expr rescale(const Expr& x, const Factors& factors, int64_t axis = 0);

/// What round(double(x) * factor) gives, as an int32, wherever a result of `type` can hold that.
Expr rescaleExactly(const Expr& x, const Factors& factors, int64_t axis, DType type);

/// These two round to the nearest, and away from zero if two are as near. `divisor` is positive.
Expr shiftRounding(const Expr& x, int64_t bits);
Expr divideRounding(const Expr& x, const Expr& divisor);

/// Clamped to what `type` can hold, in the type that it has.
Expr saturate(const Expr& x, DType type);
/// The values of `tensor` that stand for the real numbers from `bounds.first` to `bounds.second`.
Range stepsWithin(const Declared& tensor, std::pair<double, double> bounds);
/// A number of steps from zero, as `tensor` holds it.
Expr narrowed(const Expr& steps, const Declared& tensor, std::pair<double, double> bounds);
Expr narrowed(const Expr& steps, const Declared& tensor,
              fb::Activation activation = fb::Activation::NONE);

/// An input at the scale of the node's result, if it has another.
Expr requantized(const Node& node, size_t at);

/// How many bits an integer from 0 to below 2^32 has, in its type.
Expr bitLength(Expr x);
/// The floor of the square root of a 64-bit integer below 2^(2 * bits).
Expr squareRoot(const Expr& x, int bits);

} // namespace wherry::tflite_import
