#include "base/compare.h"

#include "base/error.h"
#include "base/format.h"

#include <algorithm>
#include <cmath>

namespace wherry {
namespace {

double distance(double a, double b) {
  if (std::isfinite(a) && std::isfinite(b))
    return std::fabs(a - b);
  return a == b || (std::isnan(a) && std::isnan(b)) ? 0 : INFINITY;
}

/// Subtracts before converting, as a double cannot tell large neighbouring integers apart.
double integerDistance(const Tensor& actual, const Tensor& expected, int64_t at) {
  int64_t a = actual.getInteger(at), b = expected.getInteger(at);
  bool less = actual.type() == DType::U64 ? uint64_t(a) < uint64_t(b) : a < b;
  return less ? uint64_t(b) - uint64_t(a) : uint64_t(a) - uint64_t(b);
}

Dims indexOf(int64_t at, const Dims& dims) {
  Dims index(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; at /= dims[axis])
    index[axis] = at % dims[axis];
  return index;
}

std::pair<double, double> severity(double error, double allowed) {
  return {error == 0 || std::isinf(error) ? error : error / allowed, error};
}

} // namespace

bool Comparison::isWorseThan(const Comparison& other) const {
  return severity(error, allowed) > severity(other.error, other.allowed);
}

double typicalMagnitude(const Tensor& tensor) {
  std::vector<double> all = tensor.toDoubles();
  std::erase_if(all, [](double x) { return x == 0 || !std::isfinite(x); });
  std::ranges::transform(all, all.begin(), [](double x) { return std::fabs(x); });
  std::ranges::sort(all);
  auto liesFarBelow = [](double low, double high) { return high >= 1e4 && high > 1e3 * low; };
  auto end = std::unique(all.begin(), all.end()),
       gap = std::adjacent_find(all.begin(), end, liesFarBelow);
  size_t distinct = (gap == end ? end : gap + 1) - all.begin();
  // Most of a tensor may be masks, which the lowest quarter then lies far below.
  return distinct ? std::min(all[(distinct - 1) / 2], 1e3 * all[(distinct - 1) / 4]) : 0;
}

double defaultRelative(DType type) {
  return type == DType::F16 ? 0x1p-9 : type == DType::BF16 ? 0x1p-6 : 1e-4;
}

Tensor boundsOf(const Tensor& expected, const Tolerance& tolerance) {
  // --rtol is meant for a model's floats, and must not excuse a wrong index beside them.
  double relative = isFloat(expected.type()) ? tolerance.relative.value_or(0) : 0;
  double typical = relative > 0 ? typicalMagnitude(expected) : 0;
  std::vector<double> bounds = expected.toDoubles();
  for (double& x : bounds)
    x = tolerance.absolute.value_or(0) +
        (std::isfinite(x) ? relative * std::max(std::fabs(x), typical) : 0);
  return Tensor::fromDoubles(DType::F64, expected.dims(), bounds);
}

Comparison compare(const Tensor& actual, const Expected& expected, const Tolerance& tolerance) {
  const Tensor& value = expected.value;
  bool floats = isFloat(actual.type());
  if (actual.dims() != value.dims() || floats != isFloat(value.type()))
    return {INFINITY, 0,
            format("it is {} {}, and should be {} {}", nameOf(actual.type()),
                   toString(actual.dims()), nameOf(value.type()), toString(value.dims()))};

  Tensor bounds = tolerance.relative || tolerance.absolute ? boundsOf(value, tolerance)
                  : expected.bounds && expected.bounds->count() == value.count()
                      ? *expected.bounds
                      : boundsOf(value, {.relative = defaultRelative(actual.type())});
  const double* allowed = bounds.data<double>();
  Comparison result;
  int64_t worst = 0, wrong = 0;
  for (int64_t at = 0; at < actual.count(); ++at) {
    double error = floats ? distance(actual.getDouble(at), value.getDouble(at))
                          : integerDistance(actual, value, at);
    wrong += error > allowed[at] || std::isinf(error);
    if (at == 0 || severity(error, allowed[at]) > severity(result.error, result.allowed))
      std::tie(result.error, result.allowed, worst) = std::tuple(error, allowed[at], at);
  }
  if (wrong > 0)
    result.difference = format(
        "{} of {} values are too far off; the worst, at {}, is {} and should be {} ± {:.3g}",
        formatCount(wrong), formatCount(actual.count()), toString(indexOf(worst, actual.dims())),
        formatElement(actual, worst), formatElement(value, worst), result.allowed);
  return result;
}

} // namespace wherry
