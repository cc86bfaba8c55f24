#include "compiler/kernels/products/winograd_method.h"

#include "compiler/graph/decisions.h"
#include "compiler/graph/window.h"
#include "compiler/memory/place.h"

#include <array>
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

/// A smaller sum of squares may have lost terms to underflow. A larger one may have overflowed,
/// which leaves it finite on a GPU that rounds toward zero.
constexpr double kLeastSquares = 0x1p-100, kMostSquares = 0x1p100;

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

/// How many times a tile's sum of squares may be that of a centre. The error that an outlier leaves
/// grows with the root of this and of the depth, and stays under what `check` allows.
double mostContrast(int m, int64_t depth) {
  return m == 2 ? 0x1p11 : std::clamp(0x1p17 / double(depth), 0x1p9, 0x1p11);
}

/// The same for a centre's witnesses, whose sum leaves out its largest channels. It is more, since
/// trained networks have layers with few active channels, whose tiles should stay quick.
double mostWitnessContrast(int m, int64_t depth) {
  return std::clamp(0x1p18 / double(depth), m == 2 ? 0x1p13 : 0x1p10, 0x1p14);
}

/// `sure` channels are taken to be ignored by chance, as often as they are in all.
int64_t witnessesFor(const Tensor& filters, const std::vector<double>& sure) {
  // A weight that is so much less than its filter's largest no longer hides the others' rounding.
  constexpr double kIgnored = 0x1p-7, kChance = 1e-6;
  int64_t inputs = filters.dims()[1], most = 0;
  double ignored = 0;
  for (int64_t filter = 0; filter < filters.dims()[0]; ++filter) {
    std::span weights(filters.data<float>() + filter * inputs * 9, inputs * 9);
    auto [low, high] = std::ranges::minmax(weights);
    std::array<int64_t, 9> byTap{};
    for (auto [at, weight] : llvm::enumerate(weights))
      if (std::abs(weight) < kIgnored * std::max(-low, high) * std::sqrt(sure[at / 9])) {
        most = std::max(most, ++byTap[at % 9]);
        ignored += sure[at / 9];
      }
  }
  double share = ignored / (llvm::sum_of(sure) * double(filters.dims()[0] * 9));
  int64_t witnesses = 1;
  while (witnesses <= most && std::pow(share, witnesses) > kChance)
    ++witnesses;
  return witnesses;
}

} // namespace

bool Gains::canGuard() const {
  return 4 * llvm::sum_of(sure) > llvm::sum_of(all) &&
         2 * (witnesses - 1) < llvm::count_if(sure, [](double gain) { return gain > 0; });
}

Guard::Guard(int m, const Gains& gains, Vector squares)
    : m_(m), squares_(squares), least_(squares * (1 / mostContrast(m, std::ssize(gains.all)))),
      witness_(squares *
               (1 / mostWitnessContrast(m, std::ssize(gains.all)) / double(gains.witnesses))),
      witnesses_(gains.witnesses) {}

Vector Guard::isFaint() const { return squares_ < squares_.like(kLeastSquares); }

size_t Guard::sumCount() const { return size_t(m_ * m_ / 2); }

Vectors Guard::terms(function_ref<Vector(int, int)> pixel, Vector sureGains) const {
  Vectors all;
  for (int y = m_ / 2; y < m_; ++y) {
    for (int x = m_ / 2; x < m_; ++x) {
      Vector value = pixel(y, x), square = value * value * sureGains;
      llvm::append_values(all, square, atMost(square, witness_.broadcast(square.lanes())));
    }
  }
  return all;
}

Vector Guard::passes(const Vectors& sums) const {
  Vector all =
      (squares_.like(kLeastSquares) <= squares_) & (squares_ < squares_.like(kMostSquares));
  for (size_t at = 0; at < sums.size(); at += 2)
    all = all & (least_ <= sums[at]) & (witness_ * double(witnesses_) <= sums[at + 1]);
  return all;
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
  return {gains, sure, witnessesFor(filters, sure)};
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
