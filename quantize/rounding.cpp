#include "quantize/rounding.h"

#include "base/block_rounding.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace wherry::quantize {
namespace {

constexpr float kMostSum = 128;
/// Keeps the scale of a row that is all zeros, or nearly, among the others.
constexpr float kLeastShare = 0x1p-20, kLeastScale = 1e-18;
constexpr int64_t kRowsAtOnce = 64;

bool limitsSums(Reach reach) { return reach == Reach::Pairs || reach == Reach::Eights; }

std::pair<float, float> limitsOf(Reach reach) {
  if (reach == Reach::Nibbles)
    return {-8, 7};
  float most = reach == Reach::Halves ? 64 : 127;
  return {-most, most};
}

/// For magnitudes below 2^22, in a form that vectorises on any CPU.
float nearest(float x) {
  constexpr float kRounder = 0x1.8p23;
  return (x + kRounder) - kRounder;
}

} // namespace

Weights::Weights(const Tensor& values, const Layout& layout, const Moments* moments)
    : dims_(values.dims()), layout_(layout), moments_(moments),
      columns_(columnsOf(values, layout)) {}

int64_t Weights::sumOf(Reach reach, int64_t column) const {
  // Kernels go through the channels of one tap before the next.
  int64_t at = column % layout_.taps * (layout_.depth / layout_.taps) + column / layout_.taps;
  return reach == Reach::Pairs ? at / 2 : at / 16 * 2 + at / 2 % 2;
}

std::vector<float> Weights::plainScales(Reach reach) const {
  int64_t rows = layout_.rows, depth = layout_.depth;
  int64_t block = reach == Reach::Nibbles ? kNibbleBlock : depth;
  std::vector<float> scales((depth + block - 1) / block * rows);
  float unit = -1 / limitsOf(reach).first;
  for (int64_t column = 0; column < depth; ++column) {
    float* scale = &scales[column / block * rows];
    for (int64_t row = 0; row < rows; ++row)
      scale[row] = std::max(scale[row], std::abs(columns_[column * rows + row]) * unit);
  }
  if (limitsSums(reach)) {
    std::vector<std::vector<int64_t>> sums(depth / 2 + 2);
    for (int64_t column = 0; column < depth; ++column)
      sums[sumOf(reach, column)].push_back(column);
    std::vector<float> total(rows), magnitude(rows);
    for (const std::vector<int64_t>& terms : sums) {
      std::ranges::fill(total, 0);
      std::ranges::fill(magnitude, 0);
      for (int64_t column : terms) {
        for (int64_t row = 0; row < rows; ++row) {
          total[row] += columns_[column * rows + row];
          magnitude[row] += std::abs(columns_[column * rows + row]);
        }
      }
      // The larger of the positive and the negative terms' sums, with a step to spare for rounding.
      for (int64_t row = 0; row < rows; ++row)
        scales[row] =
            std::max(scales[row], (magnitude[row] + std::abs(total[row])) / (2 * (kMostSum - 1)));
    }
  }
  float least = std::max(std::ranges::max(scales) * kLeastShare, kLeastScale);
  for (float& scale : scales)
    scale = std::max(scale, least);
  return scales;
}

std::vector<float> Weights::searchedScales() const {
  int64_t rows = layout_.rows, depth = layout_.depth;
  std::vector<float> importance;
  for (int64_t column = 0; moments_ && column < depth; ++column)
    importance.push_back(moments_->harm(0, column));
  auto read = [&](int64_t row, float* to) {
    for (int64_t column = 0; column < depth; ++column)
      to[column] = columns_[column * rows + row];
  };
  Tensor found = roundInBlocks(rows, depth, read, {.bits = 4, .block = kNibbleBlock}, importance)
                     .scales.transposed(Dims{1, 0});
  std::vector scales(found.data<float>(), found.data<float>() + found.count());
  std::ranges::replace_if(scales, [](float x) { return std::abs(x) < kLeastScale; }, kLeastScale);
  return scales;
}

double Weights::noise(Reach reach, double inputPower) const {
  std::vector<float> scales = plainScales(reach);
  int64_t block = reach == Reach::Nibbles ? kNibbleBlock : layout_.depth;
  int64_t rows = layout_.rowsOfGroup();
  double noise = 0;
  for (int64_t group = 0; group < layout_.groups; ++group) {
    for (int64_t first = 0; first < layout_.depth; first += block) {
      double harm = 0, squares = 0;
      for (int64_t column = first; column < std::min(first + block, layout_.depth); ++column)
        harm += moments_ ? moments_->harm(group, column) : inputPower;
      for (double scale : std::span(&scales[first / block * layout_.rows + group * rows], rows))
        squares += scale * scale;
      noise += harm * squares / 12;
    }
  }
  return noise;
}

Tensor Weights::errorOf(const RoundedWeights& rounded) const {
  Tensor errors(DType::F32, dims_);
  for (int64_t column = 0; column < layout_.depth; ++column) {
    int64_t at = layout_.at(0, column);
    for (int64_t row = 0; row < layout_.rows; ++row, at += layout_.inner)
      errors.data<float>()[at] = rounded.codes.data<int8_t>()[at] * rounded.scales[row] -
                                 columns_[column * layout_.rows + row];
  }
  return errors;
}

RoundedWeights Weights::round(Reach reach, std::span<const float> leastScales) const {
  int64_t depth = layout_.depth, rows = layout_.rows, ofGroup = layout_.rowsOfGroup();
  RoundedWeights result{.scales = reach == Reach::Nibbles ? searchedScales() : plainScales(reach),
                        .shifts = std::vector<double>(rows)};
  for (size_t row = 0; row < leastScales.size(); ++row)
    result.scales[row] = std::max(result.scales[row], leastScales[row]);
  auto [low, high] = limitsOf(reach);
  std::vector<int8_t> codes(columns_.size());
  int64_t block = moments_ ? moments_->block() : 1;
  using Lanes = std::array<float, kRowsAtOnce>;
  struct Sum {
    Lanes positive{}, negative{};
  };
  std::vector<Lanes> errors(block);

  for (int64_t first = 0, count = 0; first < rows; first += count) {
    int64_t group = first / ofGroup;
    count = std::min(kRowsAtOnce, (group + 1) * ofGroup - first);
    std::vector<Sum> sums(limitsSums(reach) ? depth / 2 + 2 : 0);
    for (int64_t column = 0; column < depth; ++column) {
      const float* exact = &columns_[column * rows + first];
      const float* scale =
          &result.scales[(reach == Reach::Nibbles ? column / kNibbleBlock * rows : 0) + first];
      Lanes wanted;
      std::copy_n(exact, count, wanted.begin());
      const Lanes* earlier = errors.data();
      for (float share : moments_ ? moments_->feedback(group, column) : std::span<const float>()) {
        for (int64_t at = 0; at < count; ++at)
          wanted[at] += share * (*earlier)[at];
        ++earlier;
      }
      for (int64_t at = 0; at < count; ++at)
        wanted[at] = nearest(std::min(std::max(low, wanted[at] / scale[at]), high));
      if (limitsSums(reach)) {
        Sum& sum = sums[sumOf(reach, column)];
        for (int64_t at = 0; at < count; ++at) {
          wanted[at] = std::min(std::max(wanted[at], -kMostSum - sum.negative[at]),
                                kMostSum - sum.positive[at]);
          sum.positive[at] += std::max(wanted[at], 0.0F);
          sum.negative[at] += std::min(wanted[at], 0.0F);
        }
      }
      Lanes& error = errors[column % block];
      double mean = moments_ ? moments_->mean(group, column) : 0;
      for (int64_t at = 0; at < count; ++at) {
        codes[column * rows + first + at] = int8_t(wanted[at]);
        error[at] = exact[at] - wanted[at] * scale[at];
        result.shifts[first + at] += error[at] * mean;
      }
    }
  }
  result.codes = tensorOf(codes, layout_, dims_);
  return result;
}

} // namespace wherry::quantize
