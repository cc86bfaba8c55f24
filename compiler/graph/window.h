// The geometry that convolutions and pools share; ops.td defines what it means.
#pragma once

#include "compiler/graph/ops.h"

namespace wherry::graph {

struct Window {
  Dims taps, strides, dilations;
  Shape before;

  size_t rank() const { return taps.size(); }
  /// How many inputs lie from the first tap to the last.
  int64_t span(size_t axis) const { return (taps[axis] - 1) * dilations[axis] + 1; }
  int64_t tapCount() const;

  /// How far the last of `outputs` windows reaches past the end of `inputs`.
  Size overhang(size_t axis, const Size& inputs, const Size& outputs) const;
  /// Whether every tap of every output is sure to lie inside the input, along a spatial axis.
  bool staysInside(size_t axis, const Size& inputs, const Size& outputs) const;
  /// The same for all spatial axes of two [N, C, ...] shapes.
  bool staysInside(const Shape& input, const Shape& output) const;
};

/// The window of a conv, conv_transpose or pool.
Window windowOf(Operation* op);

/// Whether each channel of the result depends on that channel of the input alone.
bool isDepthwise(ConvOp conv);

} // namespace wherry::graph
