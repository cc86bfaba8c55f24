#include "io/resample.h"

#include <algorithm>
#include <cmath>

namespace wherry {
namespace {

/// The run of source pixels that make one pixel of the result. The weights add up to 1.
struct Taps {
  int64_t first;
  std::vector<double> weights;
};

/// A triangle around the pixel's centre, widened when shrinking and cut off at the picture's edge.
Taps tapsFor(int64_t pixel, ResampledSide side, int64_t given) {
  double step = given * side.window / side.pixels, radius = std::max(step, 1.0);
  double centre = given * (1 - side.window) / 2 + (pixel + 0.5) * step;
  Taps taps{std::max<int64_t>(std::llround(centre - radius), 0)};
  int64_t end = std::min<int64_t>(std::llround(centre + radius), given);
  double total = 0;
  for (int64_t at = taps.first; at < end; ++at)
    total += taps.weights.emplace_back(std::max(1 - std::fabs(at + 0.5 - centre) / radius, 0.0));
  for (double& weight : taps.weights)
    weight /= total;
  return taps;
}

} // namespace

Tensor resample(const Tensor& picture, ResampledSide rows, ResampledSide columns) {
  int64_t height = picture.dims()[0], width = picture.dims()[1], channels = picture.dims()[2];
  std::vector<Taps> across(columns.pixels);
  for (int64_t column = 0; column < columns.pixels; ++column)
    across[column] = tapsFor(column, columns, width);

  Tensor result(DType::U16, {rows.pixels, columns.pixels, channels});
  auto* next = result.data<uint16_t>();
  std::vector<double> line(width * channels);
  for (int64_t row = 0; row < rows.pixels; ++row) {
    Taps down = tapsFor(row, rows, height);
    std::ranges::fill(line, 0);
    const uint16_t* source = picture.data<uint16_t>() + down.first * width * channels;
    for (double weight : down.weights)
      for (double& level : line)
        level += weight * *source++;
    for (const Taps& taps : across)
      for (int64_t channel = 0; channel < channels; ++channel) {
        double level = 0;
        for (size_t tap = 0; tap < taps.weights.size(); ++tap)
          level += taps.weights[tap] * line[(taps.first + tap) * channels + channel];
        *next++ = std::lround(level);
      }
  }
  return result;
}

} // namespace wherry
