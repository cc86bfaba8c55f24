// The primitives that work along axes.
#include "compiler/reference/primitives.h"

#include <cmath>
#include <numeric>

namespace wherry::reference {
namespace {

/// Lets `change` rewrite each line of elements along `axis`.
template <typename Change>
Tensor changeLines(const Tensor& input, int64_t axis, Change change) {
  Tensor result(input.type(), input.dims());
  if (input.count() == 0)
    return result;
  int64_t stride = rowMajorStrides(input.dims())[axis];
  std::vector<double> line(input.dims()[axis]);
  Dims lines = input.dims();
  lines[axis] = 1;
  forEachIndex(lines, [&](const Dims& index, int64_t) {
    int64_t first = positionOf(index, input.dims());
    for (size_t at = 0; at < line.size(); ++at)
      line[at] = input.getDouble(first + at * stride);
    change(line);
    for (size_t at = 0; at < line.size(); ++at)
      result.setDouble(first + at * stride, line[at]);
  });
  return result;
}

double sum(const std::vector<double>& line) {
  return std::accumulate(line.begin(), line.end(), 0.0);
}

} // namespace

Tensor reduce(Fn fn, const Tensor& input, const Dims& dims) {
  DType type = input.type();
  Tensor result =
      graph::identityOf(fn, isFloat(type) ? DType::F64 : type).strided(dims, Dims(dims.size(), 0));
  forEachIndex(input.dims(), [&](const Dims& index, int64_t position) {
    int64_t at = positionOf(index, dims);
    if (isFloat(type))
      result.setDouble(at, apply(fn, result.getDouble(at), input.getDouble(position)));
    else
      result.setInteger(at, apply(fn, type, result.getInteger(at), input.getInteger(position)));
  });
  return result.converted(type);
}

Tensor softmax(const Tensor& input, int64_t axis) {
  return changeLines(input, axis, [](std::vector<double>& line) {
    double largest = *std::max_element(line.begin(), line.end());
    for (double& x : line)
      x = std::exp(x - largest);
    double total = sum(line);
    for (double& x : line)
      x /= total;
  });
}

Tensor normalize(const Tensor& input, int64_t axis, double epsilon) {
  return changeLines(input, axis, [&](std::vector<double>& line) {
    double mean = sum(line) / line.size(), variance = 0;
    for (double x : line)
      variance += (x - mean) * (x - mean) / line.size();
    for (double& x : line)
      x = (x - mean) / std::sqrt(variance + epsilon);
  });
}

} // namespace wherry::reference
