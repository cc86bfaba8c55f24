// Rotary embeddings: how fast each pair of a head's features turns with the position, under each
// of the schemes that stretch a model to a longer context than it was trained on.
#pragma once

#include <cstdint>
#include <vector>

namespace wherry::language {

struct Rotary {
  /// Of a head whose first `features` turn.
  Rotary(double base, int64_t features);
  Rotary() = default;

  /// In radians for each position, for a context of that length.
  const std::vector<double>& frequenciesFor(int64_t context) const;

  void slowDown(double factor);
  /// One factor for each pair.
  void slowDown(const std::vector<double>& factors);
  /// Llama 3's: pairs that turn under `low` times in the original context are slowed, those that
  /// turn over `high` times are not, and those between are blended.
  void stretchByTurns(double factor, double low, double high, int64_t original);
  /// YaRN: likewise, but blended by the pair's number, whose limits are rounded out if `whole`.
  void stretchByPairs(double factor, double low, double high, int64_t original, bool whole);
  /// LongRoPE: `brief` serve a context of up to `original` tokens, and `lengthy` any longer.
  void chooseByContext(const std::vector<double>& brief, const std::vector<double>& lengthy,
                       int64_t original);

  double base = 1;
  std::vector<double> frequencies, longFrequencies;
  /// The longest context for `frequencies`.
  int64_t shortContext = INT64_MAX;
  /// Multiplies the sines and cosines.
  double gain = 1;
};

/// What YaRN multiplies by, to keep attention as sharp at `factor` times the length.
double yarnGain(double factor, double weight = 1);

} // namespace wherry::language
