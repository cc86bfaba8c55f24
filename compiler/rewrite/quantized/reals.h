// Scales and offsets while they are worked out: doubles that broadcast as a map's operands do.
#pragma once

#include "compiler/rewrite/builder/expr.h"

namespace wherry::graph {

class Reals {
public:
  Reals(double value = 0) : tensor_(Tensor::fromDoubles(DType::F64, {}, {&value, 1})) {}

  /// The elements of `x`, if it is a constant and all of them are finite.
  static std::optional<Reals> of(Value x);
  static Reals combine(const Reals& a, const Reals& b,
                       llvm::function_ref<double(double, double)> f);

  Reals map(llvm::function_ref<double(double)> f) const;
  Reals rounded() const;
  std::optional<double> scalar() const;
  double least() const;
  double greatest() const;
  double magnitude() const { return std::max(-least(), greatest()); }

  /// As a constant of `type`, to which the elements saturate.
  Expr as(Builder& g, DType type) const { return {g, g.constant(tensor_.converted(type))}; }

private:
  /// Elements that are all equal become a scalar.
  explicit Reals(const Tensor& tensor);
  std::span<const double> values() const {
    return {tensor_.data<double>(), size_t(tensor_.count())};
  }

  Tensor tensor_;
};

inline Reals operator+(const Reals& a, const Reals& b) { return Reals::combine(a, b, std::plus()); }
inline Reals operator-(const Reals& a, const Reals& b) {
  return Reals::combine(a, b, std::minus());
}
inline Reals operator*(const Reals& a, const Reals& b) {
  return Reals::combine(a, b, std::multiplies());
}
inline Reals operator/(const Reals& a, const Reals& b) {
  return Reals::combine(a, b, std::divides());
}

} // namespace wherry::graph
