// A tensor as a schedule sees it: strides to rearrange while compiling, and an address to move at
// run time.
#pragma once

#include "compiler/emit/emitter.h"
#include "compiler/graph/axes.h"

namespace wherry {

struct Layout {
  Shape shape, strides;
  Size offset;

  /// Keeps `count` elements of an axis: start, start + step, ...
  Layout every(int64_t axis, const Size& start, int64_t step, const Size& count) const;
  /// Splits an axis in two, the first of size `outer`.
  Layout split(int64_t axis, int64_t outer) const;
  Layout permuted(const Axes& order) const {
    return {pick(shape, order), pick(strides, order), offset};
  }
  /// Whether `inner` continues `outer`, so that the two can be walked as one axis.
  bool merges(int64_t outer, int64_t inner) const {
    return strides[outer] == strides[inner] * shape[inner];
  }

  /// A dense copy of the elements of `buffer` that this selects.
  Tensor copyFrom(const Tensor& buffer) const {
    return buffer.strided(evaluate(shape), evaluate(strides), offset.constant());
  }
};

struct View {
  Emitter* k = nullptr;
  Pointer data;
  Layout layout;

  /// Moves along `axes`, taken as one row-major axis.
  View at(const Axes& axes, Index position) const;
  View at(int64_t axis, Index position) const { return at(Axes{axis}, position); }

  Pointer pointer() const { return data + k->size(layout.offset); }
  Index stride(int64_t axis) const { return axis == kNoAxis ? 0 : k->size(layout.strides[axis]); }
  Vector load(int64_t axis, Lanes lanes) const { return pointer().load(lanes, stride(axis)); }

  /// `rows` vectors along `axis`, one for each step of `rowAxis`. If the rows are contiguous and
  /// the vectors are not, it loads the other way and transposes.
  Vectors loadRows(int64_t rowAxis, int rows, int64_t axis, Lanes lanes) const;
  bool loadsTransposed(int64_t rowAxis, int64_t axis) const;

  /// For one lane, which needs no axis.
  static constexpr int64_t kNoAxis = -1;
};

/// The index along each axis of a row-major position in `shape`.
std::vector<Index> unflatten(Emitter& k, const Shape& shape, Index position);

} // namespace wherry
