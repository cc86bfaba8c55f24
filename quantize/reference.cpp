#include "quantize/reference.h"

#include "quantize/matrix.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace wherry::quantize {
namespace {

constexpr size_t kRanked = 5, kMostLeads = 1 << 16;
/// A probability is judged as if it reached 0.1 once in each sample: those that stay far below that
/// decide nothing, and a grid of 255 steps has a right to lose them.
constexpr double kLeastProbabilityEnergy = 0.01;
/// So many channels are the features of one vector, in which a weak one matters little.
constexpr size_t kManyChannels = 32, kManyJoinedChannels = 256;
/// The standard deviation of their powers, in dB, that shows an axis's slices to be channels.
constexpr double kTellingSpread = 10;

double medianOf(std::vector<double> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : values[values.size() / 2];
}

} // namespace

Ranking::Ranking(std::span<const double> row, bool probabilities)
    : top(row.size()), probabilities(probabilities) {
  std::iota(top.begin(), top.end(), 0);
  size_t count = std::min(row.size(), kRanked);
  auto key = [&](size_t at) { return std::pair(std::isnan(row[at]) ? INFINITY : -row[at], at); };
  std::ranges::partial_sort(top, top.begin() + count, {}, key);
  top.resize(count);
}

double Ranking::lead(std::span<const double> row, size_t place) const {
  auto scoreOf = [&](size_t at) {
    constexpr double kStep = 1.0 / 255;
    double p = std::clamp(row[top[at]], 0.0, 1.0);
    return probabilities ? std::log((p + kStep) / (1 - p + kStep)) : row[top[at]];
  };
  return scoreOf(0) - scoreOf(place);
}

bool Reference::picksClass(const Dims& dims) const {
  int64_t count = Around(dims, -1).outer * Around(dims, -1).size;
  // [1, n, 1] is a score for each of n places.
  return watched.classes && count > 1 && !(dims.size() == 3 && dims[2] == 1) &&
         ((dims.size() == 2 && dims[1] > 1) || std::ranges::count(dims, count) == 1);
}

void Reference::addDecisions(const Tensor& output) {
  if (!isFloat(output.type()) || !picksClass(output.dims()))
    return;
  std::vector<double> all = output.toDoubles();
  size_t width = output.rank() == 2 && output.dims()[1] > 1 ? output.dims()[1] : all.size();
  for (size_t at = 0; at < all.size() && leads_.size() < kMostLeads; at += width) {
    std::span row(&all[at], width);
    Ranking ranking(row, watched.probabilities);
    // Among many scores, the gap below the k-th is typically 1/k of that below the first.
    double gaps = 0;
    for (size_t k = 1; k < ranking.top.size(); ++k)
      gaps += 1.0 / k;
    double lead = ranking.lead(row, 1), far = ranking.lead(row, ranking.top.size() - 1);
    // A tie is no decision.
    if (lead > 0 && std::isfinite(lead))
      leads_.emplace_back(lead, std::isfinite(far) ? far / gaps : lead);
  }
}

void Reference::Slice::add(std::span<const double> values, bool judged) {
  double added = 0;
  for (double x : values) {
    sum += x;
    added += x * x;
    withinUnit &= x >= 0 && x <= 1;
  }
  count += values.size();
  squares += added;
  energy += judged ? added : 0;
}

double Reference::Slice::variance() const {
  // Floats themselves resolve little more than the first of these shares of the mean square.
  constexpr double kLeast = 1e-6, kConstant = 1e-12;
  double variance = (squares - sum * sum / count) / (count - 1), power = squares / count;
  return count > 1 && variance > kConstant * power ? std::max(variance, kLeast * power) : 0;
}

void Reference::add(const Tensor& output, bool judged) {
  addDecisions(output);
  if (axes_.empty())
    for (int64_t size : output.dims())
      axes_.emplace_back(size);
  std::vector<double> all = output.toDoubles();
  std::ranges::replace_if(all, [](double x) { return !std::isfinite(x); }, 0);
  whole_.add(all, judged);
  samples_ += judged;
  elements_ += judged * all.size();
  for (int at = 0; at < std::ssize(axes_); ++at) {
    if (output.rank() != std::ssize(axes_) || output.dims()[at] != std::ssize(axes_[at]))
      axes_[at].clear();
    int64_t inner = Around(output.dims(), at).inner;
    for (size_t first = 0; first < all.size() && axes_[at].size() > 1;)
      for (Slice& slice : axes_[at])
        slice.add({&all[std::exchange(first, first + inner)], size_t(inner)}, judged);
  }
}

void Reference::chooseAxis() {
  auto spreadOf = [&](int at) {
    double sum = 0, squares = 0, count = axes_[at].size();
    for (const Slice& slice : axes_[at]) {
      double level = 10 * std::log10(slice.energy / whole_.energy * count + 1e-12);
      sum += level / count;
      squares += level * level / count;
    }
    return std::sqrt(std::max(squares - sum * sum, 0.0));
  };
  int rank = std::ssize(axes_), usual = rank >= 4 ? 1 : rank - 1;
  double most = kTellingSpread;
  if (rank > 0 && axes_[usual].size() > 1) {
    axis = usual;
    most = std::max(most, spreadOf(usual));
  }
  // A picture's dark rows are no channels, nor are the places that each have one score.
  bool isPicture =
      (rank >= 4 && !watched.joined && axes_[1].size() <= 4) || (rank == 3 && axes_[2].size() == 1);
  for (int at = 0; at < rank && !isPicture; ++at) {
    if (axes_[at].size() > 1 && (rank < 4 || at == rank - 1) && spreadOf(at) > most) {
      axis = at;
      most = spreadOf(at);
    }
  }
}

void Reference::setPowers(const std::vector<Slice>& slices) {
  double each = std::max(elements_ / slices.size(), 1.0), probabilities = 0;
  double leastProbability = kLeastProbabilityEnergy * samples_ / each;
  std::vector<double> others;
  for (const Slice& slice : slices) {
    bool probability = watched.probabilities && slice.withinUnit;
    channels.push_back({slice.energy / each, probability});
    if (probability) {
      probabilityPower += channels.back().power;
      ++probabilities;
    } else if (slice.energy > 0) {
      others.push_back(channels.back().power);
    }
  }
  double typical = medianOf(others);
  bool wide = others.size() >= (watched.joined ? kManyJoinedChannels : kManyChannels);
  // A few values may all be small by chance, but only by so much.
  double luck = std::pow(10, 8 / each);
  for (Channel& channel : channels) {
    double least = channel.probability  ? leastProbability
                   : channel.power == 0 ? typical
                                        : std::min(typical, channel.power * luck);
    channel.power =
        std::max({channel.power, least, wide && !channel.probability ? typical / 10 : 0});
    channel.slack = channel.probability ? probabilities > 1 : wide;
  }
  if (probabilities > 0)
    probabilityPower = std::max(probabilityPower, leastProbability) / probabilities;
  power = std::max(whole_.energy / std::max(elements_, 1.0),
                   probabilityPower * probabilities / slices.size());
}

void Reference::setVariances(const std::vector<Slice>& slices) {
  // What sets one class or feature apart from the next is signal too, even if it is always so.
  constexpr size_t kFewestClasses = 5;
  if (slices.size() >= (closeness > 0 ? kFewestClasses : kManyChannels)) {
    variances = {probabilityPower > 0 ? 0 : whole_.variance()};
    return;
  }
  for (size_t at = 0; at < slices.size(); ++at)
    variances.push_back(channels[at].probability ? 0 : slices[at].variance());
}

void Reference::findCloseness() {
  // Counting the rows that change their class would take thousands of samples. Leads are about
  // exponentially distributed, so their density at 0 can be told from the smaller ones.
  constexpr size_t kFew = 8;
  std::vector<double> leads;
  leads.reserve(leads_.size());
  for (auto [lead, usual] : leads_)
    leads.push_back(leads_.size() < kFew ? std::max(lead, usual) : lead);
  std::ranges::sort(leads);
  double count = leads.size();
  for (double place : {count / 3, std::min(count / 3, 2 * std::sqrt(count))})
    if (auto at = size_t(place); at < leads.size())
      closeness = std::max(closeness, -std::log(1 - (at + 1) / (count + 1)) / leads[at]);
}

void Reference::finish() {
  chooseAxis();
  std::vector<Slice> slices = axis ? axes_[*axis] : std::vector{whole_};
  setPowers(slices);
  findCloseness();
  setVariances(slices);
  axes_.clear();
}

} // namespace wherry::quantize
