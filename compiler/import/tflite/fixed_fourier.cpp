// A real signal is read as a complex one of half the length, whose transform is then untangled.
// Between stages the data are [rows, length, count]: the transforms so far of `count` interleaved
// subsequences. That makes every stage element-wise work on views, with no reordering.
#include "compiler/import/tflite/fixed_fourier.h"

#include "compiler/import/tflite/node.h"

#include <cmath>
#include <numbers>

namespace wherry::tflite_import {
namespace {

using Complexes = std::vector<Complex>;

Complex operator+(const Complex& a, const Complex& b) {
  return {a.real + b.real, a.imaginary + b.imaginary};
}

Complex operator-(const Complex& a, const Complex& b) {
  return {a.real - b.real, a.imaginary - b.imaginary};
}

Complex conjugate(const Complex& z) { return {z.real, -z.imaginary}; }

/// a + ib, and a - ib.
std::pair<Complex, Complex> plusMinusI(const Complex& a, const Complex& b) {
  return {{a.real - b.imaginary, a.imaginary + b.real},
          {a.real + b.imaginary, a.imaginary - b.real}};
}

Complex sliced(const Complex& z, const Size& first, const Size& length) {
  return z.apply([&](const Expr& x) { return x.slice(1, first, length); });
}

Complex reversed(const Complex& z) {
  return z.apply([](const Expr& x) { return x.reversed(1); });
}

Complex concatenated(const Complexes& parts) {
  Exprs reals, imaginaries;
  for (const Complex& part : parts) {
    reals.push_back(part.real);
    imaginaries.push_back(part.imaginary);
  }
  return {concat(reals, 1), concat(imaginaries, 1)};
}

class FixedPoint {
public:
  /// `sign` is the exponent's.
  FixedPoint(const Expr& like, int sign)
      : g_(like.g()), type_(like.type()), wide_(type_ == DType::I16 ? DType::I32 : DType::I64),
        bits_(8 * byteWidth(type_) - 1), most_(rangeOf(type_).high), sign_(sign) {}

  Complex divided(const Complex& z, int64_t by) const { return scaled(z, most_ / by); }

  Complex times(const Complex& z, const Complex& by) const {
    Expr a = z.real.to(wide_), b = z.imaginary.to(wide_);
    return {rounded(a * by.real - b * by.imaginary), rounded(a * by.imaginary + b * by.real)};
  }

  /// What untangles bins 1 to half of `length`.
  Complex untanglers(int64_t length) const {
    Dims reals, imaginaries;
    for (int64_t bin = 1; bin <= length / 2; ++bin) {
      auto [real, imaginary] = onCircle(std::numbers::pi * (double(bin) / length + 0.5));
      reals.push_back(real);
      imaginaries.push_back(imaginary);
    }
    return {constantVector(g_, reals, wide_), constantVector(g_, imaginaries, wide_)};
  }

  /// Of each row of a matrix.
  Complex transform(Complex z) const {
    Size rows = z.real.size(0);
    int64_t whole = z.real.size(1).constant(), rest = whole, length = 1;
    Dims radices;
    for (int64_t radix : {4, 2, 3, 5})
      for (; rest % radix == 0; rest /= radix)
        radices.push_back(radix);
    if (rest != 1)
      throw Error(
          format("its length is {}, but in integers may have no prime factor above 5", 2 * whole),
          "choose a power of two");
    for (int64_t radix : llvm::reverse(radices)) {
      int64_t count = whole / (length * radix);
      z = z.apply([&](const Expr& x) { return x.reshape({rows, length, radix, count}); });
      z = times(divided(z, radix), twiddles(length, radix, whole));
      Complexes parts;
      for (int64_t part = 0; part < radix; ++part)
        parts.push_back(z.apply([&](const Expr& x) { return x.at(2, part); }));
      z = concatenated(butterfly(parts, whole));
      length *= radix;
    }
    return z.apply([&](const Expr& x) { return x.reshape({rows, whole}); });
  }

private:
  Expr rounded(const Expr& product) const {
    return ((product + Size(int64_t{1} << (bits_ - 1))) >> bits_).to(type_);
  }

  Complex scaled(const Complex& z, int64_t by) const {
    return z.apply([&](const Expr& x) { return rounded(x.to(wide_) * Size(by)); });
  }

  std::pair<int64_t, int64_t> onCircle(double angle) const {
    return {std::floor(0.5 + most_ * std::cos(sign_ * angle)),
            std::floor(0.5 + most_ * std::sin(sign_ * angle))};
  }

  std::pair<int64_t, int64_t> root(int64_t power, int64_t whole) const {
    return onCircle(2 * std::numbers::pi * power / whole);
  }

  /// As [length, radix, 1]. The first part is left as it is, which no fraction below 1 would do.
  Complex twiddles(int64_t length, int64_t radix, int64_t whole) const {
    Dims reals, imaginaries;
    for (int64_t at = 0; at < length * radix; ++at) {
      auto [real, imaginary] = root(at / radix * (at % radix) * (whole / length / radix), whole);
      reals.push_back(at % radix == 0 ? most_ + 1 : real);
      imaginaries.push_back(imaginary);
    }
    return Complex{constantVector(g_, reals, wide_), constantVector(g_, imaginaries, wide_)}.apply(
        [&](const Expr& x) { return x.reshape({length, radix, 1}); });
  }

  Complexes butterfly(const Complexes& z, int64_t whole) const {
    if (z.size() == 2)
      return {z[0] + z[1], z[0] - z[1]};
    if (z.size() == 4) {
      auto [up, down] = plusMinusI(z[0] - z[2], z[1] - z[3]);
      Complex even = z[0] + z[2], odd = z[1] + z[3];
      return {even + odd, sign_ > 0 ? up : down, even - odd, sign_ > 0 ? down : up};
    }
    Complex sum = z[1] + z.back(), difference = z[1] - z.back();
    auto [cosine, sine] = root(whole / std::ssize(z), whole);
    if (z.size() == 3) {
      Complex half = sum.apply([](const Expr& x) { return x >> 1; });
      auto [first, last] = plusMinusI(z[0] - half, scaled(difference, sine));
      return {z[0] + sum, first, last};
    }
    Complex innerSum = z[2] + z[3], innerDifference = z[2] - z[3];
    auto [cosine2, sine2] = root(2 * whole / 5, whole);
    auto [first, last] = plusMinusI(z[0] + scaled(sum, cosine) + scaled(innerSum, cosine2),
                                    scaled(difference, sine) + scaled(innerDifference, sine2));
    auto [second, third] = plusMinusI(z[0] + scaled(sum, cosine2) + scaled(innerSum, cosine),
                                      scaled(difference, sine2) - scaled(innerDifference, sine));
    return {z[0] + sum + innerSum, first, second, third, last};
  }

  Builder& g_;
  DType type_, wide_;
  int bits_;
  int64_t most_;
  int sign_;
};

/// For bins 1 to half of `length`, from each and its mirror image: the part that they share, and
/// the part in which they differ, untangled.
std::pair<Complex, Complex> evenAndOdd(const FixedPoint& fixed, const Complex& z, int64_t length) {
  int64_t half = length / 2;
  Complex own = fixed.divided(sliced(z, 1, half), 2);
  Complex mirror = fixed.divided(conjugate(reversed(sliced(z, length - half, half))), 2);
  return {own + mirror, fixed.times(own - mirror, fixed.untanglers(length))};
}

} // namespace

Complex fixedSpectrum(const Expr& signal) {
  FixedPoint fixed(signal, -1);
  int64_t length = signal.size(1).constant() / 2;
  Complex z = fixed.transform(partsOf(signal.reshape({signal.size(0), length, 2})));
  auto wide = [](const Expr& x) { return x.to(DType::I32); };
  auto halved = [&](const Expr& x) { return (x >> 1).to(signal.type()); };
  auto [even, odd] = evenAndOdd(fixed, z, length);
  Complex a = even.apply(wide), b = odd.apply(wide), ends = fixed.divided(sliced(z, 0, 1), 2);
  Expr zero = signal.filled(ends.real.shape(), 0);
  return concatenated({{ends.real + ends.imaginary, zero},
                       sliced((a + b).apply(halved), 0, (length - 1) / 2),
                       reversed(Complex{a.real - b.real, b.imaginary - a.imaginary}.apply(halved)),
                       {ends.real - ends.imaginary, zero}});
}

Expr fixedSignal(const Complex& spectrum) {
  FixedPoint fixed(spectrum.real, 1);
  int64_t length = spectrum.real.size(1).constant() - 1;
  auto [even, odd] = evenAndOdd(fixed, spectrum, length);
  Expr first = spectrum.real.slice(1, 0, 1), last = spectrum.real.slice(1, length, 1);
  Complex z = fixed.transform(
      concatenated({fixed.divided({first + last, first - last}, 2),
                    sliced(even + odd, 0, (length - 1) / 2), reversed(conjugate(even - odd))}));
  return stack({z.real, z.imaginary}, -1).reshape({z.real.size(0), 2 * length});
}

} // namespace wherry::tflite_import
