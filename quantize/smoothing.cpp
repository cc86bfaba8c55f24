#include "quantize/smoothing.h"

#include <algorithm>
#include <cmath>

namespace wherry::quantize {
namespace {

/// A divisor is its channel's largest input to the first power over its largest weight to the
/// second. None evens the inputs out fully, as a few samples do not show each channel's largest.
constexpr std::pair<double, double> kPowers[] = {{0.25, 0},   {0.5, 0},   {0.75, 0},   {0.25, 0.25},
                                                 {0.5, 0.25}, {0.5, 0.5}, {0.75, 0.25}};
constexpr int64_t kMostRows = 128;

/// Enough rows of a reader's weights to judge by.
class Sketch {
public:
  explicit Sketch(const Reader& reader)
      : reader_(reader), width_(reader.layout.depth / reader.layout.taps) {
    const Layout& layout = reader.layout;
    int64_t step = layout.groups > 1 ? 1 : (layout.rows + kMostRows - 1) / kMostRows;
    for (int64_t row = 0; row < layout.rows; row += step) {
      firstChannels_.push_back(layout.channelOf(row, 0));
      for (int64_t channel = 0; channel < width_; ++channel) {
        Taps& taps = weights_.emplace_back();
        const float* first = reader.weights.data<float>() + layout.at(row, channel * layout.taps);
        for (float weight : std::span(first, layout.taps))
          taps = {std::max(taps.largest, std::abs(weight)), taps.squares + weight * weight};
      }
    }
  }

  std::vector<float> largestWeights() const {
    std::vector<float> largest(reader_.layout.channels());
    for (size_t at = 0; at < weights_.size(); ++at) {
      float& ofChannel = largest[firstChannels_[at / width_] + at % width_];
      ofChannel = std::max(ofChannel, weights_[at].largest);
    }
    return largest;
  }

  /// In the result, but for a constant factor.
  double noise(const std::vector<float>& divisors) const {
    const ChannelRanges& input = *reader_.input;
    const Layout& layout = reader_.layout;
    float low = 0, high = 0;
    for (size_t at = 0; at < divisors.size(); ++at) {
      low = std::min(low, input.low[at] / divisors[at]);
      high = std::max(high, input.high[at] / divisors[at]);
    }
    double noise = 0;
    const Taps* taps = weights_.data();
    for (int64_t first : firstChannels_) {
      double largest = 0, squares = 0, power = 0;
      for (int64_t at = first; at < first + width_; ++at, ++taps) {
        double divisor = divisors[at];
        largest = std::max(largest, taps->largest * divisor);
        squares += taps->squares * divisor * divisor;
        power += input.squares[at] / (divisor * divisor);
      }
      // The limit on a sum of eight is reached at about eight standard deviations.
      double reach = std::max(largest, reader_.narrow ? 8 * std::sqrt(squares / layout.depth) : 0);
      noise += squares * std::pow((high - low) / 255, 2) +
               power * layout.taps / input.rows * std::pow(reach / 127, 2);
    }
    return noise;
  }

private:
  struct Taps {
    float largest = 0, squares = 0;
  };

  const Reader& reader_;
  int64_t width_;
  std::vector<int64_t> firstChannels_;
  std::vector<Taps> weights_;
};

/// Raises each of `sizes` to its channel's among `values`, counted in `unit` medians of those.
void raise(std::vector<float>& sizes, const std::vector<float>& values, float unit = 1) {
  std::vector<float> live = values;
  std::erase(live, 0.0F);
  std::ranges::sort(live);
  for (size_t at = 0; at < sizes.size() && !live.empty(); ++at)
    sizes[at] = std::max(sizes[at], values[at] / live[live.size() / 2] / unit);
}

} // namespace

void ChannelRanges::add(const Tensor& values, int axis) {
  Around around(values.dims(), axis);
  for (std::vector<float>* figures : {&low, &high, &squares})
    figures->resize(around.size);
  const float* x = values.data<float>();
  for (int64_t outer = 0; outer < around.outer; ++outer) {
    for (int64_t channel = 0; channel < around.size; ++channel, x += around.inner) {
      float least = low[channel], most = high[channel], sum = 0;
      for (float value : std::span(x, around.inner)) {
        least = std::min(least, value);
        most = std::max(most, value);
        sum += value * value;
      }
      low[channel] = least;
      high[channel] = most;
      squares[channel] += sum;
    }
  }
  rows += around.outer * around.inner;
}

Smoothing findSmoothing(std::span<const Reader> readers) {
  size_t channels = readers[0].layout.channels();
  // A channel that is quiet in a few rows may not be in others.
  float leastInput = std::clamp(8 / std::sqrt(readers[0].input->rows), 0.25, 1.0);
  // And one that stands out in a few may do so by chance.
  float chance = 1 + 8 / readers[0].input->rows;
  constexpr float kLeastWeight = 0.1;
  std::vector<float> inputs(channels, leastInput), weights(channels, kLeastWeight);
  Smoothing best{std::vector<float>(channels, 1)};
  std::vector<Sketch> sketches;
  std::vector<double> before;
  for (const Reader& reader : readers) {
    std::vector<float> largest = reader.input->high;
    for (size_t at = 0; at < channels; ++at)
      largest[at] = std::max(largest[at], -reader.input->low[at]);
    raise(inputs, largest, chance);
    raise(weights, sketches.emplace_back(reader).largestWeights());
    before.push_back(sketches.back().noise(best.divisors));
  }
  for (auto [ofInputs, ofWeights] : kPowers) {
    std::vector<float> divisors(channels);
    for (size_t at = 0; at < channels; ++at)
      divisors[at] = std::pow(inputs[at], ofInputs) / std::pow(weights[at], ofWeights);
    double share = 0;
    for (size_t at = 0; at < sketches.size(); ++at)
      share += sketches[at].noise(divisors) / before[at] / sketches.size();
    if (share > 0 && 1 / share > best.gain)
      best = {divisors, 1 / share};
  }
  return best;
}

} // namespace wherry::quantize
