// A transform is a product with the matrix of its roots of unity. A long one whose length is known
// and has factors is split, by Cooley and Tukey's rule, until those matrices are small constants.
#include "compiler/import/common/fourier.h"

#include "compiler/import/common/operands.h"

#include <cmath>
#include <numbers>

namespace wherry::graph {
namespace {

constexpr int64_t kLongestWhole = 128;
constexpr double kTurn = 2 * std::numbers::pi;

Complex multiply(const Complex& a, const Complex& b, Expr (*times)(const Expr&, const Expr&)) {
  Complex result{times(a.real, b.real), times(a.real, b.imaginary)};
  if (!a.imaginary)
    return result;
  return {result.real - times(a.imaginary, b.imaginary),
          result.imaginary + times(a.imaginary, b.real)};
}

/// exp(sign 2 pi i j k / n) for row j and column k. The product is reduced while it is an integer.
Complex roots(const Expr& like, const Size& rows, const Size& columns, const Size& n, int sign) {
  Builder& g = like.g();
  Expr angles = iota(g, n, DType::F64) * (sign * kTurn) / n;
  Expr at = iota(g, rows).along(0, 2) * iota(g, columns) % n;
  return Complex{angles.map(Fn::Cos), angles.map(Fn::Sin)}.apply(
      [&](const Expr& part) { return part.to(like.type()).take(at, 0); });
}

/// The first `bins` of the transform of each row of a matrix.
Complex transformRows(Complex x, const Size& bins, int sign) {
  Size rows = x.real.size(0), n = x.real.size(1);
  int64_t a = n.isConstant() && n.constant() > kLongestWhole ? int64_t(std::sqrt(n.constant())) : 1;
  while (n.constant() % a != 0)
    --a;
  if (a == 1)
    return multiply(x, roots(x.real, n, bins, n, sign), matmul);

  Size b = n.constant() / a;
  auto swapped = [&](const Size& from, const Size& to, const Shape& shape) {
    return [=](const Expr& p) { return p.reshape({rows, from, to}).moveAxis(1, 2).reshape(shape); };
  };
  x = transformRows(x.apply(swapped(a, b, {rows * b, a})), a, sign);
  x = multiply(x.apply([&](const Expr& part) { return part.reshape({rows, b, a}); }),
               roots(x.real, b, a, n, sign), [](const Expr& p, const Expr& q) { return p * q; });
  x = transformRows(x.apply(swapped(b, a, {rows * a, b})), b, sign);
  return x.apply(
      [&](const Expr& part) { return swapped(a, b, {rows, n})(part).slice(1, 0, bins); });
}

} // namespace

Complex partsOf(const Expr& x) {
  int64_t parts = knownSizes("the number of a sample's parts", {x.size(-1)})[0];
  if (parts != 1 && parts != 2)
    throw Error(format("its last axis has size {}, but must have 1 or 2", parts));
  return {x.widened().at(-1, 0), parts == 2 ? x.widened().at(-1, 1) : Expr()};
}

Complex transform(const Complex& x, const Size& bins, int sign) {
  Shape batch = x.real.shape(0, -1);
  Complex rows = x.apply([&](const Expr& p) { return p.reshape({product(batch), p.size(-1)}); });
  return transformRows(rows, bins, sign).apply([&](const Expr& part) {
    return part.reshape(join(batch, {bins}));
  });
}

Complex mirrored(const Complex& half, const Size& length) {
  Expr at = iota(half.real.g(), length), opposite = at.like(length) - at;
  Complex whole = half.apply([&](const Expr& part) {
    return part.fitted(-1, floorDiv(length, 2) + 1).take(min(at, opposite), -1);
  });
  if (whole.imaginary)
    whole.imaginary = select(opposite < at, -whole.imaginary, whole.imaginary);
  return whole;
}

} // namespace wherry::graph
