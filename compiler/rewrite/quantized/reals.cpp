#include "compiler/rewrite/quantized/reals.h"

#include "compiler/reference/primitives.h"

#include <cmath>

namespace wherry::graph {

Reals::Reals(const Tensor& tensor) : tensor_(tensor.converted(DType::F64)) {
  if (llvm::all_equal(values()))
    *this = Reals(tensor_.getDouble(0));
}

std::optional<Reals> Reals::of(Value x) {
  const Tensor* tensor = constantOf(x);
  if (!tensor || tensor->count() == 0)
    return std::nullopt;
  Reals reals(*tensor);
  bool finite = llvm::all_of(reals.values(), [](double value) { return std::isfinite(value); });
  return finite ? std::optional(reals) : std::nullopt;
}

Reals Reals::combine(const Reals& a, const Reals& b, llvm::function_ref<double(double, double)> f) {
  Dims dims(std::max(a.tensor_.rank(), b.tensor_.rank()), 1);
  for (const Tensor* side : {&a.tensor_, &b.tensor_})
    for (auto [size, own] : llvm::zip(llvm::reverse(dims), llvm::reverse(side->dims())))
      size = std::max(size, own);
  auto spread = [&](const Tensor& x) {
    return reference::broadcast(x.reshaped(join(Dims(dims.size() - x.rank(), 1), x.dims())), dims);
  };
  Tensor left = spread(a.tensor_), right = spread(b.tensor_), result(DType::F64, dims);
  for (int64_t at = 0; at < result.count(); ++at)
    result.data<double>()[at] = f(left.data<double>()[at], right.data<double>()[at]);
  return Reals(result);
}

Reals Reals::map(llvm::function_ref<double(double)> f) const {
  return combine(*this, 0, [&](double x, double) { return f(x); });
}

Reals Reals::rounded() const {
  return map([](double x) { return std::nearbyint(x); });
}

std::optional<double> Reals::scalar() const {
  return tensor_.count() == 1 ? std::optional(values()[0]) : std::nullopt;
}

double Reals::least() const { return *llvm::min_element(values()); }
double Reals::greatest() const { return *llvm::max_element(values()); }

} // namespace wherry::graph
