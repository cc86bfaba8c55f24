#include "compiler/import/language/rotary.h"

#include "base/error.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace wherry::language {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

/// `share` is 0 for a frequency that stays, and 1 for one that is divided by `factor`.
double blended(double frequency, double factor, double share) {
  return std::lerp(frequency, frequency / factor, std::clamp(share, 0.0, 1.0));
}

} // namespace

Rotary::Rotary(double base, int64_t features) : base(base) {
  if (features < 2 || features % 2 != 0)
    throw Error(format("its rotary embedding turns {} features, which are not pairs", features));
  if (base <= 1)
    throw Error(format("the base of its rotary embedding, {}, is not above 1", base));
  for (int64_t feature = 0; feature < features; feature += 2)
    frequencies.push_back(std::pow(base, -static_cast<double>(feature) / features));
}

const std::vector<double>& Rotary::frequenciesFor(int64_t context) const {
  return context > shortContext ? longFrequencies : frequencies;
}

void Rotary::slowDown(double factor) { slowDown(std::vector(frequencies.size(), factor)); }

void Rotary::slowDown(const std::vector<double>& factors) {
  if (factors.size() != frequencies.size() ||
      !std::ranges::all_of(factors, [](double factor) { return factor > 0; }))
    throw Error(format("its rotary embedding needs {} factors, each above 0", frequencies.size()));
  for (size_t pair = 0; pair < factors.size(); ++pair)
    frequencies[pair] /= factors[pair];
}

void Rotary::stretchByTurns(double factor, double low, double high, int64_t original) {
  for (double& frequency : frequencies) {
    double turns = original * frequency / kTurn;
    frequency =
        blended(frequency, factor, high > low ? (high - turns) / (high - low) : turns < low);
  }
}

void Rotary::stretchByPairs(double factor, double low, double high, int64_t original, bool whole) {
  auto pairs = static_cast<double>(frequencies.size());
  auto pairThatMakes = [&](double turns) {
    return pairs * std::log(original / (turns * kTurn)) / std::log(base);
  };
  double first = pairThatMakes(high), last = pairThatMakes(low);
  first = std::max(whole ? std::floor(first) : first, 0.0);
  last = std::min(whole ? std::ceil(last) : last, 2 * pairs - 1);
  for (size_t pair = 0; pair < frequencies.size(); ++pair)
    frequencies[pair] = blended(frequencies[pair], factor,
                                last != first ? (pair - first) / (last - first) : pair > first);
}

void Rotary::chooseByContext(const std::vector<double>& brief, const std::vector<double>& lengthy,
                             int64_t original) {
  Rotary other = *this;
  other.slowDown(lengthy);
  slowDown(brief);
  longFrequencies = other.frequencies;
  shortContext = original;
}

double yarnGain(double factor, double weight) {
  return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor);
}

} // namespace wherry::language
