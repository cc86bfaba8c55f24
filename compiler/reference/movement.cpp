// The primitives that only move elements.
#include "base/error.h"
#include "compiler/reference/primitives.h"

#include <cstring>

namespace wherry::reference {
namespace {

void copyElement(Tensor& to, int64_t at, const Tensor& from, int64_t source) {
  int width = byteWidth(to.type());
  std::memcpy(to.data<char>() + at * width, from.data<char>() + source * width, width);
}

/// Writes `part` into `whole`, starting at `corner`.
void insert(Tensor& whole, const Tensor& part, const Dims& corner) {
  Dims strides = rowMajorStrides(whole.dims());
  forEachIndex(part.dims(), [&](const Dims& index, int64_t position) {
    int64_t at = 0;
    for (size_t axis = 0; axis < index.size(); ++axis)
      at += (index[axis] + corner[axis]) * strides[axis];
    copyElement(whole, at, part, position);
  });
}

/// `index` with its entry for `axis` replaced by the one that `indices` hold there.
Dims redirected(Dims index, const Tensor& indices, int64_t axis, int64_t size) {
  int64_t chosen = indices.getInteger(positionOf(index, indices.dims()));
  if (chosen < -size || chosen >= size)
    throw Error(format("the index {} is out of range for an axis of size {}", chosen, size));
  index[axis] = chosen < 0 ? chosen + size : chosen;
  return index;
}

} // namespace

Tensor slice(const Tensor& input, const Dims& starts, const Dims& steps, const Dims& dims) {
  Dims strides = rowMajorStrides(input.dims());
  int64_t offset = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    offset += starts[axis] * strides[axis];
    strides[axis] *= steps[axis];
  }
  return input.strided(dims, strides, offset);
}

Tensor broadcast(const Tensor& input, const Dims& dims) {
  if (input.dims() == dims)
    return input;
  Dims strides = rowMajorStrides(input.dims());
  for (size_t axis = 0; axis < dims.size(); ++axis)
    if (input.dims()[axis] == 1)
      strides[axis] = 0;
  return input.strided(dims, strides);
}

Tensor concat(ArrayRef<Tensor> inputs, int64_t axis, const Dims& dims) {
  Tensor result(inputs[0].type(), dims);
  Dims corner(dims.size(), 0);
  for (const Tensor& input : inputs) {
    insert(result, input, corner);
    corner[axis] += input.dims()[axis];
  }
  return result;
}

Tensor pad(const Tensor& input, const Tensor& fill, const Dims& before, const Dims& dims) {
  Tensor result = fill.strided(dims, Dims(dims.size(), 0));
  insert(result, input, before);
  return result;
}

Tensor gather(const Tensor& input, const Tensor& indices, int64_t axis, const Dims& dims) {
  Tensor result(input.type(), dims);
  forEachIndex(dims, [&](const Dims& index, int64_t position) {
    Dims source = redirected(index, indices, axis, input.dims()[axis]);
    copyElement(result, position, input, positionOf(source, input.dims()));
  });
  return result;
}

Tensor scaledRows(const Tensor& indices, const graph::BlockMatrix& table, const Dims& dims) {
  Tensor result(DType::F64, dims), list = indices.reshaped({indices.count()});
  for (int64_t at = 0; at < list.count(); ++at)
    table.decodeRow(redirected({at}, list, 0, table.rows())[0],
                    result.data<double>() + at * table.depth());
  return result.converted(DType::F32);
}

Tensor scatter(std::optional<Fn> fn, const Tensor& input, const Tensor& indices,
               const Tensor& updates, int64_t axis) {
  Tensor result = Tensor::fromBytes(input.type(), input.dims(), input.bytes());
  Dims dims = input.dims();
  dims[axis] = indices.dims()[axis];
  forEachIndex(dims, [&](const Dims& index, int64_t) {
    int64_t at = positionOf(redirected(index, indices, axis, input.dims()[axis]), input.dims());
    if (fn)
      foldElement(*fn, result, at, updates, positionOf(index, updates.dims()));
    else
      copyElement(result, at, updates, positionOf(index, updates.dims()));
  });
  return result;
}

} // namespace wherry::reference
