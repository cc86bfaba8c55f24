#include "session/check/compare.h"

#include "base/error.h"
#include "session/format.h"

#include <cmath>

namespace wherry::session {
namespace {

double defaultRelative(DType type) {
  if (type == DType::F16)
    return 0x1p-9;
  if (type == DType::BF16)
    return 0x1p-6;
  return isFloat(type) ? 1e-4 : 0;
}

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

} // namespace

Comparison compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  bool floats = isFloat(actual.type());
  if (actual.dims() != expected.dims() || floats != isFloat(expected.type()))
    return {INFINITY, 0,
            format("it is {} {}, and should be {} {}", nameOf(actual.type()),
                   toString(actual.dims()), nameOf(expected.type()), toString(expected.dims()))};

  std::vector<double> got = actual.toDoubles(), due = expected.toDoubles();
  double largest = 0;
  for (double x : due)
    largest = std::max(largest, std::isfinite(x) ? std::fabs(x) : 0);
  // --rtol is meant for a model's floats, and must not excuse a wrong index beside them.
  double relative =
      tolerance.relative.value_or(tolerance.absolute ? 0 : defaultRelative(actual.type()));
  Comparison result{.allowed = tolerance.absolute.value_or(0) + (floats ? relative * largest : 0)};

  int64_t worst = 0, wrong = 0;
  for (int64_t at = 0; at < actual.count(); ++at) {
    double error = floats ? distance(got[at], due[at]) : integerDistance(actual, expected, at);
    wrong += error > result.allowed;
    if (error > result.error)
      std::tie(result.error, worst) = std::pair(error, at);
  }
  if (wrong > 0)
    result.difference = format(
        "{} of {} values are off by more than {:.3g}; the worst, at {}, is {} and should be {}",
        formatCount(wrong), formatCount(actual.count()), result.allowed,
        toString(indexOf(worst, actual.dims())), formatElement(actual, worst),
        formatElement(expected, worst));
  return result;
}

} // namespace wherry::session
