#include "quantize/matrix.h"

#include <algorithm>

namespace wherry::quantize {
namespace {

/// Calls `visit` with each weight's position in its tensor and among the columns.
void forEachWeight(const Layout& layout, auto visit) {
  // Neither side of the transpose then leaves the cache.
  constexpr int64_t kRowsAtOnce = 16;
  int64_t step = layout.inner == 1 ? layout.rows : kRowsAtOnce;
  for (int64_t first = 0; first < layout.rows; first += step) {
    int64_t end = std::min(first + step, layout.rows);
    for (int64_t column = 0; column < layout.depth; ++column) {
      int64_t start = layout.at(0, column);
      for (int64_t row = first; row < end; ++row)
        visit(start + row * layout.inner, column * layout.rows + row);
    }
  }
}

} // namespace

Around::Around(const Dims& dims, int axis) {
  int rank = std::ssize(dims);
  axis += axis < 0 ? rank : 0;
  for (int at = 0; at < rank; ++at)
    (at < axis ? outer : at == axis ? size : inner) *= dims[at];
}

Layout::Layout(const Dims& dims, std::optional<int> axis) {
  Around around(dims, axis.value_or(std::ssize(dims)));
  rows = around.size;
  depth = around.outer * around.inner;
  inner = around.inner;
}

std::vector<float> columnsOf(const Tensor& weights, const Layout& layout) {
  std::vector<float> columns(weights.count());
  const float* values = weights.data<float>();
  forEachWeight(layout, [&](int64_t from, int64_t to) { columns[to] = values[from]; });
  return columns;
}

Tensor tensorOf(std::span<const int8_t> columns, const Layout& layout, const Dims& dims) {
  Tensor tensor(DType::I8, dims);
  auto* values = tensor.data<int8_t>();
  forEachWeight(layout, [&](int64_t to, int64_t from) { values[to] = columns[from]; });
  return tensor;
}

double sumOfSquares(const Tensor& values) {
  double sum = 0;
  for (double x : std::span(values.data<float>(), values.count()))
    sum += x * x;
  return sum;
}

void scaleChannels(Tensor& tensor, int axis, std::span<const float> factors) {
  Around around(tensor.dims(), axis);
  float* x = tensor.data<float>();
  for (int64_t outer = 0; outer < around.outer; ++outer, x += around.size * around.inner) {
    if (around.inner == 1)
      for (int64_t channel = 0; channel < around.size; ++channel)
        x[channel] *= factors[channel];
    else
      for (int64_t channel = 0; channel < around.size; ++channel)
        for (float& value : std::span(x + channel * around.inner, around.inner))
          value *= factors[channel];
  }
}

Tensor withoutPadding(const Tensor& tensor, const std::optional<Tensor>& mask) {
  const Dims& dims = tensor.dims();
  if (!mask || dims.size() != 3 || mask->dims() != Dims{dims[0], dims[1]})
    return tensor;
  std::vector<std::byte> kept;
  size_t width = dims[2] * byteWidth(tensor.type());
  for (int64_t row = 0; row < mask->count(); ++row)
    if (auto bytes = tensor.bytes().subspan(row * width, width); mask->getDouble(row) != 0)
      kept.insert(kept.end(), bytes.begin(), bytes.end());
  return width == 0
             ? tensor
             : Tensor::fromBytes(tensor.type(), {1, int64_t(kept.size() / width), dims[2]}, kept);
}

void scaleInputs(Tensor& weights, const Layout& layout, std::span<const float> factors) {
  if (layout.inner == 1 && layout.depth > 1)
    return scaleChannels(weights, 0, factors);
  float* x = weights.data<float>();
  for (int64_t row = 0; row < layout.rows; ++row)
    for (float factor : factors.subspan(layout.channelOf(row, 0), layout.depth / layout.taps))
      for (int64_t tap = 0; tap < layout.taps; ++tap)
        *x++ *= factor;
}

} // namespace wherry::quantize
