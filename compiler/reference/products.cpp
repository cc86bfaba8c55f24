// Matrix products, and the primitives that slide a window.
#include "compiler/reference/primitives.h"

#include <numeric>

namespace wherry::reference {
namespace {

/// One term of each of `count` windows in a row: the positions, within a channel, of the first
/// window, its tap, and what that reads. Each next window reads `step` elements further on.
struct Visit {
  int64_t window, tap, element, count, step;
};

Dims spatial(const Dims& dims) { return {dims.begin() + 2, dims.end()}; }

int64_t area(const Dims& dims) {
  return std::accumulate(dims.begin() + 2, dims.end(), int64_t{1}, std::multiplies());
}

/// The terms of `windows` windows over `elements`, without those that fall outside.
std::vector<Visit> visitsOf(const graph::Window& window, const Dims& windows,
                            const Dims& elements) {
  std::vector<Visit> visits;
  Dims element(window.rank());
  forEachIndex(window.taps, [&](const Dims& tap, int64_t tapAt) {
    forEachIndex(windows, [&](const Dims& index, int64_t windowAt) {
      for (size_t axis = 0; axis < window.rank(); ++axis) {
        element[axis] = index[axis] * window.strides[axis] + tap[axis] * window.dilations[axis] -
                        window.before[axis].constant();
        if (element[axis] < 0 || element[axis] >= elements[axis])
          return;
      }
      int64_t at = positionOf(element, elements), step = window.strides.back();
      Visit* last = visits.empty() ? nullptr : &visits.back();
      if (last && last->tap == tapAt && last->window + last->count == windowAt &&
          last->element + last->count * step == at)
        ++last->count;
      else
        visits.push_back({windowAt, tapAt, at, 1, step});
    });
  });
  return visits;
}

template <typename T>
std::vector<T> multiply(const T* left, const Dims& leftDims, const T* right, const Dims& rightDims,
                        const Dims& dims) {
  int64_t depth = leftDims.back(), columns = dims.back();
  std::vector<T> result(std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies()));
  Dims rows = dims;
  rows.back() = 1;
  forEachIndex(rows, [&](const Dims& index, int64_t row) {
    Dims matrix = index;
    matrix[dims.size() - 2] = 0;
    const T* a = left + positionOf(index, leftDims);
    const T* b = right + positionOf(matrix, rightDims);
    for (int64_t k = 0; k < depth; ++k)
      for (int64_t column = 0; column < columns; ++column)
        result[row * columns + column] += a[k] * b[k * columns + column];
  });
  return result;
}

} // namespace

Tensor matmul(const Tensor& left, const Tensor& right, const Dims& dims) {
  auto multiplyAs = [&]<typename T>(DType wide, T) {
    std::vector<T> result = multiply(left.converted(wide).data<T>(), left.dims(),
                                     right.converted(wide).data<T>(), right.dims(), dims);
    return Tensor::fromBytes(wide, dims, std::as_bytes(std::span(result))).converted(left.type());
  };
  return isFloat(left.type()) ? multiplyAs(DType::F64, double{})
                              : multiplyAs(DType::U64, uint64_t{});
}

Tensor scaledMatmul(const Tensor& left, llvm::function_ref<void(int64_t, double*)> decode,
                    const Dims& dims) {
  Tensor result(DType::F64, dims);
  int64_t depth = left.dims().back(), columns = dims.back();
  std::vector<double> x = left.toDoubles(), weights(depth);
  for (int64_t column = 0; column < columns; ++column) {
    decode(column, weights.data());
    for (int64_t row = 0; row < result.count() / columns; ++row)
      result.data<double>()[row * columns + column] =
          std::transform_reduce(weights.begin(), weights.end(), x.begin() + row * depth, 0.0);
  }
  return result.converted(left.type());
}

Tensor conv(const Tensor& input, const Tensor& filter, const graph::Window& window, int64_t groups,
            const Dims& dims) {
  std::vector<double> x = input.toDoubles(), w = filter.toDoubles();
  Tensor result(DType::F64, dims);
  std::vector<Visit> visits = visitsOf(window, spatial(dims), spatial(input.dims()));
  int64_t depth = filter.dims()[1];
  forEachIndex({dims[0], dims[1], depth}, [&](const Dims& index, int64_t) {
    int64_t n = index[0], m = index[1], c = m / (dims[1] / groups) * depth + index[2];
    const double* from = x.data() + (n * input.dims()[1] + c) * area(input.dims());
    const double* taps = w.data() + (m * depth + index[2]) * area(filter.dims());
    double* to = result.data<double>() + (n * dims[1] + m) * area(dims);
    for (auto [window, tap, element, count, step] : visits) {
      double weight = taps[tap];
      for (int64_t at = 0; at < count; ++at)
        to[window + at] += from[element + at * step] * weight;
    }
  });
  return result.converted(input.type());
}

Tensor convTranspose(const Tensor& input, const Tensor& filter, const graph::Window& window,
                     int64_t groups, const Dims& dims) {
  std::vector<double> x = input.toDoubles(), w = filter.toDoubles();
  Tensor result(DType::F64, dims);
  std::vector<Visit> visits = visitsOf(window, spatial(input.dims()), spatial(dims));
  int64_t channels = input.dims()[1], width = filter.dims()[1];
  forEachIndex({dims[0], channels, width}, [&](const Dims& index, int64_t) {
    int64_t n = index[0], c = index[1], m = c / (channels / groups) * width + index[2];
    const double* from = x.data() + (n * channels + c) * area(input.dims());
    const double* taps = w.data() + (c * width + index[2]) * area(filter.dims());
    double* to = result.data<double>() + (n * dims[1] + m) * area(dims);
    for (auto [window, tap, element, count, step] : visits)
      for (int64_t at = 0; at < count; ++at)
        to[element + at * step] += from[window + at] * taps[tap];
  });
  return result.converted(input.type());
}

Tensor pool(Fn fn, const Tensor& input, const graph::Window& window, const Dims& dims) {
  std::vector<double> x = input.toDoubles();
  Tensor result = graph::identityOf(fn, DType::F64).strided(dims, Dims(dims.size(), 0));
  std::vector<Visit> visits = visitsOf(window, spatial(dims), spatial(input.dims()));
  for (int64_t channel = 0; channel < dims[0] * dims[1]; ++channel) {
    const double* from = x.data() + channel * area(input.dims());
    double* to = result.data<double>() + channel * area(dims);
    for (auto [window, tap, element, count, step] : visits)
      for (int64_t at = 0; at < count; ++at)
        to[window + at] = apply(fn, to[window + at], from[element + at * step]);
  }
  return result.converted(input.type());
}

} // namespace wherry::reference
