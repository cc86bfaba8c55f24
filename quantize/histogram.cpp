#include "quantize/histogram.h"

#include <algorithm>
#include <bit>

namespace wherry::quantize {
namespace {

constexpr int kDroppedBits = 18;
constexpr uint32_t kBins = 1U << (32 - kDroppedBits);
constexpr double kClippingWeight = 4;
constexpr double kByteSteps = 255;

double leastOf(DType type) { return type == DType::I8 ? INT8_MIN : INT16_MIN; }
double stepsOf(DType type) { return -2 * leastOf(type) - 1; }

Interval extremesOf(std::span<const float> values) {
  constexpr size_t kLanes = 8;
  std::array<float, kLanes> low{}, high{};
  auto take = [&](size_t lane, float x) {
    low[lane] = x < low[lane] ? x : low[lane];
    high[lane] = x > high[lane] ? x : high[lane];
  };
  size_t at = 0;
  for (; at + kLanes <= values.size(); at += kLanes)
    for (size_t lane = 0; lane < kLanes; ++lane)
      take(lane, values[at + lane]);
  for (; at < values.size(); ++at)
    take(0, values[at]);
  return {std::ranges::min(low), std::ranges::max(high)};
}

} // namespace

Grid gridOver(Interval range, DType type) {
  constexpr double kLeastScale = 1e-12;
  double width = range.high > range.low ? range.high - range.low : 1;
  double scale = std::max(width / stepsOf(type), kLeastScale);
  return {float(scale), int(std::lround(-range.low / scale) + leastOf(type)), type};
}

Interval rangeOf(const Grid& grid) {
  double low = (leastOf(grid.type) - grid.zero) * grid.scale;
  return {low, low + stepsOf(grid.type) * grid.scale};
}

bool Histogram::add(const Tensor& values) {
  std::span all(values.data<float>(), values.count());
  // A float would stop counting at 2^24.
  std::vector<uint64_t> counts(kBins);
  for (float x : all)
    ++counts[std::bit_cast<uint32_t>(x) >> kDroppedBits];
  counts_.resize(kBins);
  for (uint32_t bin = 0; bin < kBins; ++bin) {
    if (counts[bin] > 0 && !std::isfinite(std::bit_cast<float>(bin << kDroppedBits)))
      return false;
    counts_[bin] += counts[bin];
  }
  Interval range = extremesOf(all);
  range_ = {std::min(range_.low, range.low), std::max(range_.high, range.high)};
  total_ += all.size();
  return true;
}

std::vector<Histogram::Bin> Histogram::bins() const {
  std::vector<Bin> bins;
  for (uint32_t bin = 0; bin < counts_.size(); ++bin) {
    double middle = std::bit_cast<float>((2 * bin + 1) << (kDroppedBits - 1));
    if (counts_[bin] > 0 && bin % (kBins / 2) != 0)
      bins.push_back({std::clamp(middle, range_.low, range_.high), counts_[bin] / total_});
  }
  return bins;
}

double Histogram::meanSquare() const { return noise(INFINITY); }

double Histogram::typical() const {
  std::vector<Bin> all = bins();
  std::ranges::sort(all, {}, [](const Bin& bin) { return std::abs(bin.value); });
  double left = 0;
  for (const Bin& bin : all)
    left += bin.share / 2;
  for (const Bin& bin : all) {
    left -= bin.share;
    if (left <= 0)
      return std::abs(bin.value);
  }
  return 0;
}

double Histogram::noiseOf(const std::vector<Bin>& bins, double step, Interval range) {
  double noise = 0;
  for (auto [value, share] : bins) {
    double excess = value - std::clamp(value, range.low, range.high);
    noise +=
        share * (std::abs(value) < step / 2 ? value * value
                                            : step * step / 12 + kClippingWeight * excess * excess);
  }
  return noise;
}

double Histogram::noise(double step, Interval range) const { return noiseOf(bins(), step, range); }

Interval Histogram::clipped() const {
  constexpr int kTries = 40, kTriesPerHalving = 8;
  std::vector<Bin> all = bins();
  Interval best = range_;
  double least = INFINITY;
  for (auto end : {&Interval::high, &Interval::low, &Interval::high}) {
    for (int at = 0; at < kTries; ++at) {
      Interval range = best;
      range.*end = range_.*end * std::exp2(-double(at) / kTriesPerHalving);
      double noise = noiseOf(all, (range.high - range.low) / kByteSteps, range);
      if (noise < least) {
        least = noise;
        best = range;
      }
    }
  }
  return best;
}

// A tail is taken to fall exponentially, by the mean excess of its last few values. What lies more
// than x past the last of n values then adds a noise of 2 decay² exp(-x / decay) / n, and the end
// goes where that stops falling faster than the noise of rounding grows.
Interval Histogram::tails() const {
  constexpr double kLastValues = 12;
  std::vector<Bin> all = bins();
  double last = std::min(kLastValues / total_, 0.25), width = range_.high - range_.low;
  Interval ends{0, 0};
  for (auto [end, sign] : {std::pair(&Interval::low, -1), std::pair(&Interval::high, 1)}) {
    std::ranges::sort(all, {}, [&](const Bin& bin) { return -sign * bin.value; });
    double share = 0, sum = 0, decay = 0;
    for (const Bin& bin : all) {
      if (share >= last || sign * bin.value <= 0)
        break;
      share += bin.share;
      sum += bin.share * sign * bin.value;
      decay = sum / share - sign * bin.value;
    }
    double worth = 12 * kByteSteps * kByteSteps * decay / (total_ * width);
    if (worth > 1)
      ends.*end = range_.*end + sign * decay * std::log(worth);
  }
  return ends;
}

void RowRanges::add(const Tensor& values) {
  int64_t width = values.dims().back();
  for (int64_t at = 0; at < values.count(); at += width, ++rows_) {
    auto [low, high] = extremesOf({values.data<float>() + at, size_t(width)});
    for (size_t z = 0; z < kZeros.size(); ++z)
      steps_[z] += std::max(high / (kByteSteps - kZeros[z]), -low / kZeros[z]);
  }
}

size_t RowRanges::best() const { return std::ranges::min_element(steps_) - steps_.begin(); }

double RowRanges::noise() const { return std::pow(steps_[best()] / std::max(rows_, 1.0), 2) / 12; }

} // namespace wherry::quantize
