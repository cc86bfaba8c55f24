// Fourier transforms, windows and the mel filter bank.
//
// A transform is a product with the matrix of its roots of unity. A long one whose length is known
// and has factors is split, by Cooley and Tukey's rule, until those matrices are small constants.
#include "compiler/import/onnx/operators.h"

#include <cmath>
#include <numbers>

namespace wherry::onnx_import {
namespace {

constexpr int64_t kLongestWhole = 128;
constexpr double kTurn = 2 * std::numbers::pi;

/// The imaginary part of a real signal is null.
struct Complex {
  Expr real, imaginary;

  Complex apply(llvm::function_ref<Expr(const Expr&)> function) const {
    return {function(real), imaginary ? function(imaginary) : Expr()};
  }
};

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

/// Along the last axis.
Complex transform(const Complex& x, const Size& bins, int sign) {
  Shape batch = x.real.shape(0, -1);
  Complex rows = x.apply([&](const Expr& p) { return p.reshape({product(batch), p.size(-1)}); });
  return transformRows(rows, bins, sign).apply([&](const Expr& part) {
    return part.reshape(join(batch, {bins}));
  });
}

/// The last axis holds a real number, or the two parts of a complex one.
Complex partsOf(const Expr& x) {
  int64_t parts = knownSizes("the number of a sample's parts", {x.size(-1)})[0];
  if (parts != 1 && parts != 2)
    throw Error(format("its last axis has size {}, but must have 1 or 2", parts));
  return {x.widened().at(-1, 0), parts == 2 ? x.widened().at(-1, 1) : Expr()};
}

/// The spectrum of a real signal of `length`, from its first half.
Complex mirrored(const Complex& half, const Size& length) {
  Expr at = iota(half.real.g(), length), opposite = at.like(length) - at;
  Complex whole = half.apply([&](const Expr& part) {
    return part.fitted(-1, floorDiv(length, 2) + 1).take(min(at, opposite), -1);
  });
  if (whole.imaginary)
    whole.imaginary = select(opposite < at, -whole.imaginary, whole.imaginary);
  return whole;
}

Value importDft(Node& node) {
  Expr input = node.input(0, 2);
  Dims axes = node.opset() < 20       ? Dims{node.integer("axis", 1)}
              : node.optionalInput(2) ? node.knownIntegers(2)
                                      : Dims{-2};
  checkLength("axis", axes.size(), 1);
  int64_t axis = normalizeAxis(axes[0], input.rank());
  if (axis == input.rank() - 1)
    throw Error("its axis must not be the last, which holds the parts of a number");
  bool inverse = node.flag("inverse"), oneSided = node.flag("onesided");
  bool toReal = inverse && oneSided;
  Size length = node.optionalInput(1) ? node.count(1)
                : toReal              ? input.size(axis) * 2 - 2
                                      : input.size(axis);
  node.g.requireAtLeast(length, 1, "its length is not positive");

  Complex x = partsOf(input.moveAxis(axis, -2));
  x = toReal ? mirrored(x, length) : x.apply([&](const Expr& p) { return p.fitted(-1, length); });
  Complex y =
      transform(x, oneSided && !inverse ? floorDiv(length, 2) + 1 : length, inverse ? 1 : -1)
          .apply([&](const Expr& p) { return (inverse ? p / length : p).to(input.type()); });
  return stack(toReal ? Exprs{y.real} : Exprs{y.real, y.imaginary}, -1).moveAxis(-2, axis);
}

Value importStft(Node& node) {
  Builder& g = node.g;
  // PyTorch's exporters leave out the last axis of a real signal.
  Expr signal = node.input(0, 2).rank() == 2 ? node.input(0).unsqueeze(2) : node.ranked(0, 3);
  Size step = node.count(1), length = node.optionalInput(3)   ? node.count(3)
                                      : node.optionalInput(2) ? node.ranked(2, 1).size(0)
                                                              : signal.size(1);
  g.requireAtLeast(min(step, length), 1, "its frames' step or length is not positive");
  g.requireAtLeast(signal.size(1), length, "its signal is shorter than a frame");
  Size frames = g.abbreviate(floorDiv(max(signal.size(1) - length, 0), step) + 1);
  Expr at = iota(g, frames).along(0, 2) * step + iota(g, length);
  Expr window = node.optionalShaped(2, {length});
  Complex x = partsOf(signal).apply([&](const Expr& part) {
    return window ? part.take(at, 1) * window.widened() : part.take(at, 1);
  });
  Complex y = transform(x, node.flag("onesided", true) ? floorDiv(length, 2) + 1 : length, -1);
  return stack({y.real, y.imaginary}, -1).to(signal.type());
}

/// The sum of coefficient k times the cosine of k turns across the window.
Value cosineWindow(Node& node, const std::vector<double>& coefficients) {
  Size length = node.count(0);
  Expr angles = iota(node.g, length, DType::F64) * kTurn / (length - !node.flag("periodic", true));
  Expr window = angles.like(coefficients[0]);
  for (size_t k = 1; k < coefficients.size(); ++k)
    window = window + (angles * k).map(Fn::Cos) * coefficients[k];
  return window.to(node.type("output_datatype", DType::F32));
}

Value importHammingWindow(Node& node) {
  if (node.opset() < 29)
    return cosineWindow(node, {25.0 / 46, -21.0 / 46});
  return cosineWindow(node, {node.real("alpha", 0.54), -node.real("beta", 0.46)});
}

Value importMelWeightMatrix(Node& node) {
  Size filters = node.count(0), length = node.count(1);
  auto scalar = [&](size_t at) { return node.input(at).reshape({}).to(DType::F64); };
  // The mel scale's constant factor cancels on the way back.
  Expr low = log1p(scalar(3) / 700), high = log1p(scalar(4) / 700);
  Expr mels = iota(node.g, filters + 2, DType::F64) * ((high - low) / (filters + 2)) + low;
  Expr edges = floor(expm1(mels) * 700 * (length + 1) / scalar(2));
  Expr left = edges.slice(0, 0, filters), peak = edges.slice(0, 1, filters);
  Expr right = edges.slice(0, 2, filters);
  Expr bin = iota(node.g, floorDiv(length, 2) + 1, DType::F64).along(0, 2);
  Expr slope = select(bin < peak, (bin - left) / (peak - left), (right - bin) / (right - peak));
  return select(equal(bin, peak), 1, max(slope, 0)).to(node.type("output_datatype", DType::F32));
}

} // namespace

Operators signalOperators() {
  return {
      {"BlackmanWindow", [](Node& node) { return cosineWindow(node, {0.42, -0.5, 0.08}); }},
      {.name = "DFT",
       .import = importDft,
       .note = "Time and memory grow with the square of a length that is prime or not fixed."},
      {"HammingWindow", importHammingWindow},
      {"HannWindow", [](Node& node) { return cosineWindow(node, {0.5, -0.5}); }},
      {"MelWeightMatrix", importMelWeightMatrix},
      {"STFT", importStft},
  };
}

} // namespace wherry::onnx_import
