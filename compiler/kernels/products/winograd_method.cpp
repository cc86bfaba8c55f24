#include "compiler/kernels/products/winograd_method.h"

#include "compiler/graph/decisions.h"
#include "compiler/graph/window.h"
#include "compiler/memory/place.h"

#include <cmath>
#include <numbers>

namespace wherry {

using namespace graph;

bool hasWinogradsWindow(ConvOp op) {
  Window window = windowOf(op);
  Value x = op.getInput();
  return window.taps == Dims{3, 3} && window.strides == Dims{1, 1} &&
         window.dilations == Dims{1, 1} && op.getGroups() == 1 && constantOf(op.getFilter()) &&
         sizeOf(x, 1).isConstant() && placeOf(x).strides[1] == 1;
}

int pickAlgorithm(Choices& choices, const std::vector<int>& sides) {
  return choices.pick("algorithm", sides,
                      [](int m) { return m == 0 ? "direct" : "winograd" + std::to_string(m); });
}

void transformSquare(int side, Vectors (*transform)(const Vectors&),
                     function_ref<Vector(int, int)> load,
                     function_ref<void(int, int, Vector)> store) {
  std::vector<Vectors> rows;
  for (int x = 0; x < side; ++x) {
    Vectors column;
    for (int y = 0; y < side; ++y)
      column.push_back(load(y, x));
    column = transform(column);
    rows.resize(column.size());
    for (auto [row, value] : llvm::zip(rows, column))
      row.push_back(value);
  }
  for (auto [y, row] : llvm::enumerate(rows))
    for (auto [x, value] : llvm::enumerate(transform(row)))
      store(y, x, value);
}

Shape tileGrid(ConvOp op, int64_t m) {
  return {sizeOf(op, 0), ceilDiv(sizeOf(op, 2), m), ceilDiv(sizeOf(op, 3), m)};
}

} // namespace wherry

namespace wherry::winograd {

namespace {

constexpr double kRoot2 = std::numbers::sqrt2;

/// Each position's weight is the filter, as a polynomial, at its point.
void transformFilter(int side, const double* g, int stride, double* u, int uStride) {
  auto at = [&](double x) { return g[0] + x * g[stride] + x * x * g[2 * stride]; };
  const double small[] = {g[0], at(1) / 2, at(-1) / 2, g[2 * stride]};
  const double large[] = {g[0],           at(kRoot2 / 2) / -3, at(-kRoot2 / 2) / -3,
                          at(kRoot2) / 6, at(-kRoot2) / 6,     g[2 * stride]};
  for (int i = 0; i < side; ++i)
    u[i * uStride] = side == 4 ? small[i] : large[i];
}

/// With weights such as 1, -2 or 1/16, the direct method's sums of whole numbers are exact.
bool isExactByDirect(const Tensor& filters) {
  return llvm::all_of(std::span(filters.data<float>(), filters.count()),
                      [](float weight) { return weight * 256 == std::floor(weight * 256); });
}

} // namespace

double mostContrast(int m, int64_t depth) {
  return m == 2 ? 0x1p11 : std::clamp(0x1p17 / depth, 0x1p9, 0x1p11);
}

Vectors transformInput(const Vectors& d) {
  if (d.size() == 4)
    return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]};
  Vector even1 = fma(d[2], -2, d[4]), odd1 = fma(d[1], -2, d[3]), even2 = fma(d[2], -0.5, d[4]),
         odd2 = fma(d[1], -0.5, d[3]);
  return {fma(d[2], -2.5, d[0] + d[4]), fma(odd1, kRoot2 / 2, even1), fma(odd1, -kRoot2 / 2, even1),
          fma(odd2, kRoot2, even2),     fma(odd2, -kRoot2, even2),    fma(d[3], -2.5, d[1] + d[5])};
}

Vectors transformOutput(const Vectors& p) {
  Vector sum1 = p[1] + p[2], difference1 = p[1] - p[2];
  if (p.size() == 4)
    return {p[0] + sum1, difference1 + p[3]};
  // The weights at ±√½ are halved, which saves a multiplication here.
  Vector sum2 = p[3] + p[4], difference2 = p[3] - p[4];
  return {fma(sum1, 2, p[0] + sum2), (difference1 + difference2) * kRoot2, fma(sum2, 2, sum1),
          fma(fma(difference2, 4, difference1), kRoot2 / 2, p[5])};
}

Tensor transformFilters(const Tensor& filters, int side) {
  int64_t outputs = filters.dims()[0], inputs = filters.dims()[1];
  Tensor result(DType::F32, {1, side * side * inputs, outputs});
  for (int64_t c = 0; c < inputs; ++c) {
    for (int64_t m = 0; m < outputs; ++m) {
      double g[9], half[18], u[36];
      std::copy_n(filters.data<float>() + (m * inputs + c) * 9, 9, g);
      for (int column = 0; column < 3; ++column)
        transformFilter(side, g + column, 3, half + column, 3);
      for (int row = 0; row < side; ++row)
        transformFilter(side, half + row * 3, 1, u + row * side, 1);
      for (int position = 0; position < side * side; ++position)
        result.data<float>()[(position * inputs + c) * outputs + m] =
            static_cast<float>(u[position]);
    }
  }
  return result;
}

Gains gainsOf(const Tensor& filters) {
  // Training leaves dead filters, whose weights are noise.
  constexpr double kNegligible = 1e-3, kDead = 1e-6;
  int64_t outputs = filters.dims()[0], inputs = filters.dims()[1];
  std::span weights(filters.data<float>(), filters.count());
  std::vector<double> gains(inputs);
  for (auto [at, weight] : llvm::enumerate(weights))
    gains[at / 9 % inputs] = std::max<double>(gains[at / 9 % inputs], std::abs(weight));
  double largest = *llvm::max_element(gains);
  for (double& gain : gains)
    gain = std::pow(gain / largest, 2);
  std::vector<double> sure = gains;
  for (int64_t filter = 0; filter < outputs; ++filter) {
    std::vector<float> byChannel(inputs), byTap(9);
    for (auto [at, weight] : llvm::enumerate(weights.subspan(filter * inputs * 9, inputs * 9)))
      for (float* most : {&byChannel[at / 9], &byTap[at % 9]})
        *most = std::max(*most, std::abs(weight));
    auto [weakest, strongest] = std::ranges::minmax(byTap);
    double least = strongest < kDead * largest ? 0 : kNegligible * strongest;
    for (int64_t channel = 0; channel < inputs; ++channel)
      if (weakest < least || byChannel[channel] < least * std::sqrt(gains[channel]))
        sure[channel] = 0;
  }
  return {gains, sure};
}

bool isAllowed(ConvOp op) {
  Window window = windowOf(op);
  Value x = op.getInput();
  const Tensor* filters = constantOf(op.getFilter());
  if (!hasWinogradsWindow(op) || dtypeOf(x) != DType::F32 || filters->type() != DType::F32)
    return false;
  // With more padding than one pixel, a window may have no part in the image.
  for (size_t axis : {0, 1}) {
    Size after = window.overhang(axis, sizeOf(x, 2 + axis), sizeOf(op, 2 + axis));
    if (!Size(1).isAtLeast(window.before[axis]) || !Size(1).isAtLeast(after))
      return false;
  }
  return !isExactByDirect(*filters) && gainsOf(*filters).canGuard() && !feedsDecision(op);
}

} // namespace wherry::winograd
