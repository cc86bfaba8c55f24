#include "session/speech/pauses.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace wherry::session {
namespace {

constexpr int kFramesASecond = 100;
/// How many frames on each side of a point count. The closure of a "t" or a "p" is as quiet as a
/// pause, but is over in a few.
constexpr ptrdiff_t kReach = 25;
constexpr float kSilentRange = 4.0f / 32768;
/// Between the energies of the loudest and the quietest quarter of a second.
constexpr double kSteadyRatio = 2;

/// About its own mean, so that neither an offset nor a rumble counts.
double energyOf(std::span<const float> frame) {
  double mean = std::reduce(frame.begin(), frame.end(), 0.0) / static_cast<double>(frame.size());
  return std::transform_reduce(frame.begin(), frame.end(), 0.0, std::plus(),
                               [&](double sample) { return (sample - mean) * (sample - mean); });
}

} // namespace

size_t quietestPoint(std::span<const float> sound, int rate, size_t first, size_t last) {
  ptrdiff_t frame = rate / kFramesASecond, points = static_cast<ptrdiff_t>(last - first) / frame;
  std::vector<double> energies;
  for (ptrdiff_t at = -points - kReach; at <= kReach; ++at) {
    ptrdiff_t length = std::min(frame, std::ssize(sound));
    ptrdiff_t start = std::clamp<ptrdiff_t>(static_cast<ptrdiff_t>(last) + at * frame - frame / 2,
                                            0, std::ssize(sound) - length);
    energies.push_back(energyOf(sound.subspan(start, length)));
  }
  double least = INFINITY;
  ptrdiff_t best = points;
  for (ptrdiff_t point = 0; point <= points; ++point) {
    // The nearest frames weigh most, which centres the cut in a gap that is shorter than the reach.
    double sum = 0;
    for (ptrdiff_t offset = -kReach; offset <= kReach; ++offset)
      sum += energies[point + kReach + offset] * std::pow(kReach + 1 - std::abs(offset), 2);
    if (sum <= least) {
      least = sum;
      best = point;
    }
  }
  return last - (points - best) * frame;
}

bool isSilent(std::span<const float> sound) {
  if (sound.empty())
    return true;
  auto [low, high] = std::ranges::minmax(sound);
  return high - low <= kSilentRange;
}

bool isSteady(std::span<const float> sound, int rate) {
  double least = INFINITY, most = 0;
  for (size_t at = 0, length = rate / 4; at + length <= sound.size(); at += length) {
    double energy = energyOf(sound.subspan(at, length));
    least = std::min(least, energy);
    most = std::max(most, energy);
  }
  return most <= kSteadyRatio * least;
}

} // namespace wherry::session
