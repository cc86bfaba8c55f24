// Each primitive of ops.td on host tensors. `dims` is always the result's.
#pragma once

#include "compiler/graph/axes.h"
#include "compiler/graph/block_matrix.h"
#include "compiler/graph/window.h"

namespace wherry::reference {

using graph::Fn;

/// Calls `visit` with every index below `dims`, in row-major order, and its position in that order.
template <typename Visit>
void forEachIndex(const Dims& dims, Visit visit) {
  if (llvm::is_contained(dims, 0))
    return;
  Dims index(dims.size(), 0);
  for (int64_t position = 0;; ++position) {
    visit(std::as_const(index), position);
    size_t axis = dims.size();
    for (; axis > 0 && ++index[axis - 1] == dims[axis - 1]; --axis)
      index[axis - 1] = 0;
    if (axis == 0)
      return;
  }
}

inline int64_t positionOf(const Dims& index, const Dims& dims) {
  int64_t position = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis)
    position = position * dims[axis] + (dims[axis] == 1 ? 0 : index[axis]);
  return position;
}

Tensor slice(const Tensor& input, const Dims& starts, const Dims& steps, const Dims& dims);
Tensor broadcast(const Tensor& input, const Dims& dims);
Tensor concat(ArrayRef<Tensor> inputs, int64_t axis, const Dims& dims);
Tensor pad(const Tensor& input, const Tensor& fill, const Dims& before, const Dims& dims);
Tensor gather(const Tensor& input, const Tensor& indices, int64_t axis, const Dims& dims);
Tensor scaledRows(const Tensor& indices, const graph::BlockMatrix& table, const Dims& dims);
Tensor scatter(std::optional<Fn> fn, const Tensor& input, const Tensor& indices,
               const Tensor& updates, int64_t axis);

double apply(Fn fn, double a, double b);
/// `type` is the operands'. The result still has to be wrapped to its width.
int64_t apply(Fn fn, DType type, int64_t a, int64_t b);
/// Makes element `at` of `total` the result of `fn` on itself and element `source` of `from`.
void foldElement(Fn fn, Tensor& total, int64_t at, const Tensor& from, int64_t source);
Tensor map(Fn fn, ArrayRef<Tensor> inputs, DType type, const Dims& dims);
Tensor lookup(const Tensor& input, ArrayRef<int8_t> table, DType type);

Tensor reduce(Fn fn, const Tensor& input, const Dims& dims);
Tensor accumulate(Fn fn, const Tensor& input, int64_t axis);
Tensor top(const Tensor& input, int64_t axis, bool largest, const Dims& dims);
Tensor softmax(const Tensor& input, int64_t axis);
Tensor normalize(const Tensor& input, int64_t axis, double epsilon);

/// In these, the window's padding is constant.
Tensor matmul(const Tensor& left, const Tensor& right, const Dims& dims);
/// `decode` writes the weights of one column of the result.
Tensor scaledMatmul(const Tensor& left, llvm::function_ref<void(int64_t, double*)> decode,
                    const Dims& dims);
Tensor conv(const Tensor& input, const Tensor& filter, const graph::Window& window, int64_t groups,
            const Dims& dims);
Tensor convTranspose(const Tensor& input, const Tensor& filter, const graph::Window& window,
                     int64_t groups, const Dims& dims);
Tensor pool(Fn fn, const Tensor& input, const graph::Window& window, const Dims& dims);

} // namespace wherry::reference
