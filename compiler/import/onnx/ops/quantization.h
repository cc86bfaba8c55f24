// What the quantised operators of both domains share.
#pragma once

#include "compiler/import/onnx/operators.h"

namespace wherry::onnx_import {

/// A scale or zero point that is one for the tensor, or one for each position along `axis`.
Expr perAxis(const Expr& parameter, const Expr& x, int64_t axis);

/// The float32 that `x` stands for. `zero` may be null.
Expr dequantize(const Expr& x, const Expr& scale, const Expr& zero);
/// Without a `zero`, the result is of `type`.
Expr quantize(const Expr& x, const Expr& scale, const Expr& zero, DType type);
/// As dequantize(), with parameters that have an entry for each `block` positions of `axis`.
Expr dequantizeBlocks(const Expr& x, const Expr& scale, const Expr& zero, int64_t axis,
                      int64_t block);

Value importQuantizeLinear(Node& node);
Value importDequantizeLinear(Node& node);
/// The bytes, the scale and the zero point with which uint8 just covers `x` and 0.
Exprs quantizeDynamically(const Expr& x);

} // namespace wherry::onnx_import
