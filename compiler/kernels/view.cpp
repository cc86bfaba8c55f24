#include "compiler/kernels/view.h"

namespace wherry {

Layout Layout::every(int64_t axis, const Size& start, int64_t step, const Size& count) const {
  Layout result = *this;
  result.offset += strides[axis] * start;
  result.strides[axis] *= step;
  result.shape[axis] = count;
  return result;
}

Layout Layout::split(int64_t axis, int64_t outer) const {
  Layout result = *this;
  Size inner = result.shape[axis] = floorDiv(shape[axis], outer);
  result.shape.insert(result.shape.begin() + axis, outer);
  result.strides.insert(result.strides.begin() + axis, strides[axis] * inner);
  return result;
}

std::vector<Index> unflatten(Emitter& k, const Shape& shape, Index position) {
  std::vector<Index> index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    bool outermost = product(std::span(shape).first(axis)) == 1;
    index[axis] = outermost ? position : position % k.size(shape[axis]);
    position = outermost ? 0 : position / k.size(shape[axis]);
  }
  return index;
}

View View::at(const Axes& axes, Index position) const {
  // Division is needed only between axes that do not merge.
  Shape shape, strides;
  for (int64_t axis : axes) {
    if (layout.shape[axis] == 1)
      continue;
    if (shape.empty() || strides.back() != layout.strides[axis] * layout.shape[axis]) {
      shape.emplace_back(1);
      strides.emplace_back();
    }
    shape.back() *= layout.shape[axis];
    strides.back() = layout.strides[axis];
  }
  View moved = *this;
  for (auto [index, stride] : llvm::zip(unflatten(*k, shape, position), strides))
    moved.data = moved.data + index * k->size(stride);
  return moved;
}

bool View::loadsTransposed(int64_t rowAxis, int64_t axis) const {
  // Where a multiply takes scalars (RVV, Helium), shuffles are slower than strided loads.
  return k->processor().vectorBytes > 0 && !k->processor().multiplyByScalar &&
         layout.strides[rowAxis] == 1 && layout.strides[axis] != 0 && layout.strides[axis] != 1;
}

Vectors View::loadRows(int64_t rowAxis, int rows, int64_t axis, Lanes lanes) const {
  Vectors loaded;
  if (!loadsTransposed(rowAxis, axis) || !lanes.count.known() || lanes.count.is(0)) {
    for (int row = 0; row < rows; ++row)
      loaded.push_back((pointer() + stride(rowAxis) * row).load(lanes, stride(axis)));
    return loaded;
  }
  for (int column = 0; column < lanes.width; ++column)
    loaded.push_back(column < lanes.count.constant()
                         ? (pointer() + stride(axis) * column).load({lanes.width, rows})
                         : loaded.back());
  loaded = transpose(loaded);
  loaded.resize(rows);
  return loaded;
}

} // namespace wherry
