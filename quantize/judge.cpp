#include "quantize/judge.h"

#include "base/error.h"
#include "quantize/matrix.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace wherry::quantize {
namespace {

/// An application's threshold on a probability is taken to be anywhere between these.
constexpr double kLowThreshold = 0.25, kHighThreshold = 0.75;
/// The share of decisions that change for each unit of the ratio of noise to signal, as amplitudes.
/// It is only the search's first guess.
constexpr double kUsualFragility = 1;

double ratioOf(double noise, double allowed) { return noise == 0 ? 0 : noise / allowed; }
double decibelsOf(double share) { return Loss{1, share}.decibels(); }

/// The differences at one output, summed over samples.
class Tally {
public:
  explicit Tally(const Reference& reference)
      : reference_(reference), sums_(reference.channels.size()) {}

  void add(const Tensor& exact, const Tensor& actual) {
    std::vector<double> due = exact.toDoubles(), got = actual.toDoubles();
    // An output whose size depends on data may have another now, and is then all lost.
    if (exact.dims() != actual.dims())
      got.assign(due.size(), 0);
    isFloat_ = isFloat(exact.type());
    if (isFloat_ && reference_.picksClass(exact.dims()))
      addRows(due, got, exact.rank() == 2 && exact.dims()[1] > 1 ? exact.dims()[1] : due.size());
    int64_t inner = reference_.axis ? Around(exact.dims(), *reference_.axis).inner : due.size();
    double both = 0, ofDue = 0, ofGot = 0;
    for (size_t at = 0, channel = 0; at < due.size(); channel = (channel + 1) % sums_.size()) {
      Sums& sums = sums_[channel];
      for (size_t end = at + inner; at < end; ++at) {
        double a = due[at], b = got[at];
        equal_ += a == b;
        if (!std::isfinite(a))
          continue;
        // One NaN spreads to all that is worked out from it, so the whole sample is lost.
        b = std::isfinite(b) ? b : a + std::sqrt(a * a + reference_.power * due.size());
        sums.loss.signal += a * a;
        sums.loss.noise += (a - b) * (a - b);
        both += a * b, ofDue += a * a, ofGot += b * b;
        if (reference_.channels[channel].probability)
          sums.addThresholds(a, b);
      }
    }
    cosines_ += ofDue * ofGot > 0 ? both / std::sqrt(ofDue * ofGot) : ofDue == ofGot;
    elements_ += due.size();
    ++samples_;
  }

  OutputQuality quality() const {
    OutputQuality quality{.name = reference_.watched.name, .cosine = cosines_ / samples_};
    for (const Sums& sums : sums_) {
      quality.whole.signal += sums.loss.signal;
      quality.whole.noise += sums.loss.noise;
      if (reference_.axis)
        quality.channels.push_back(sums.loss);
    }
    quality.channelAxis = reference_.axis;
    if (reference_.axis)
      quality.worstChannel = worstChannel();
    if (std::optional<double> share = changed())
      quality.agreement = 1 - *share;
    if (rows_ == samples_)
      quality.sameTop = rows_ - flips_;
    return quality;
  }

  /// Of noise in the whole, or in its probabilities if that is more.
  double share() const {
    double all = 0, ofProbabilities = 0, probabilities = 0;
    for (size_t at = 0; at < sums_.size(); ++at) {
      bool probability = reference_.channels[at].probability;
      all += noiseOf(at) / sums_.size();
      ofProbabilities += probability * noiseOf(at);
      probabilities += probability;
    }
    return std::max(ratioOf(all, reference_.power),
                    ratioOf(ofProbabilities, reference_.probabilityPower * probabilities));
  }

  bool isJudged() const { return reference_.watched.judged && isFloat_; }

  /// Appends those of the whole, the worst channel and the decisions.
  void addLimits(const Goal& goal, double margin, std::vector<Limit>& limits) const {
    std::string name = quote(reference_.watched.name);
    size_t worst = worstChannel();
    double allowed = isJudged() && goal.decibels ? std::pow(10, -*goal.decibels / 10) : INFINITY;
    auto addNoise = [&](const std::string& what, double share, double slack) {
      double load = std::isinf(allowed) ? 0 : share / allowed, decibels = decibelsOf(share);
      limits.push_back({load, load, margin, format("{} has {:.1f} dB", what, decibels - slack),
                        format("--min-snr {}", std::floor(decibels))});
    };
    addNoise("the output " + name, share(), 0);
    addNoise(format("channel {} of the output {}", worst, name), shareOf(worst),
             reference_.channels[worst].slack * kChannelSlack);

    Limit& decisions = limits.emplace_back();
    std::optional<double> share = changed();
    if (!goal.agreement || !isJudged() || (rows_ == 0 && reference_.probabilityPower == 0))
      return;
    // Changed decisions go with the amplitude of the noise.
    constexpr double kLeastAllowed = 1e-6;
    auto loadOf = [&](double x) {
      return std::pow(x / std::max(1 - *goal.agreement, kLeastAllowed), 2);
    };
    double guess = rows_ > 0 ? expectedFlips() : kUsualFragility * std::sqrt(decidingShare());
    double kept = 100 * (1 - share.value_or(0));
    decisions = {loadOf(share.value_or(0)), loadOf(guess), margin,
                 format("the output {} keeps {:.1f}% of its decisions", name, kept),
                 format("--min-agreement {}", std::floor(kept))};
  }

  /// That of the noise against the variation, in the channel where it is worst.
  Limit limitOfVariation() const {
    const std::vector<double>& variances = reference_.variances;
    std::vector<double> shares(variances.size());
    for (size_t at = 0; at < sums_.size(); ++at)
      if (size_t own = at % shares.size(); variances[own] > 0)
        shares[own] += noiseOf(at) / variances[own] * shares.size() / sums_.size();
    auto worst = std::ranges::max_element(shares);
    double load = *worst * std::pow(10, kDefaultVariationDecibels / 10);
    return {.load = load,
            .estimate = load,
            .state =
                format("{}the output {} varies by only {:.1f} dB more than its noise",
                       shares.size() > 1 ? format("channel {} of ", worst - shares.begin()) : "",
                       quote(reference_.watched.name), decibelsOf(*worst))};
  }

private:
  struct Sums {
    void addThresholds(double due, double got) {
      due = std::clamp(due, kLowThreshold, kHighThreshold);
      got = std::clamp(got, kLowThreshold, kHighThreshold);
      passed += due - kLowThreshold;
      (got < due ? lost : gained) += std::abs(got - due);
    }

    Loss loss;
    /// Integrals, over the thresholds, of how many values pass, no longer pass, and newly pass.
    double passed = 0, lost = 0, gained = 0;
  };

  void addRows(std::span<const double> due, std::span<const double> got, size_t width) {
    for (size_t at = 0; at < due.size(); at += width, ++rows_) {
      std::span a = due.subspan(at, width), b = got.subspan(at, width);
      Ranking ranking(a, reference_.watched.probabilities);
      flips_ += a[std::ranges::max_element(b) - b.begin()] < a[ranking.top[0]];
      for (size_t place = 1; place < ranking.top.size(); ++place)
        if (double shift = ranking.lead(b, place) - ranking.lead(a, place); std::isfinite(shift))
          shifts_ += shift * shift / (ranking.top.size() - 1);
    }
  }

  double noiseOf(size_t channel) const {
    return sums_[channel].loss.noise * sums_.size() / std::max(elements_, 1.0);
  }

  /// Less any slack.
  double shareOf(size_t at) const {
    const Reference::Channel& channel = reference_.channels[at];
    return ratioOf(noiseOf(at),
                   channel.power * (channel.slack ? std::pow(10, kChannelSlack / 10) : 1));
  }

  size_t worstChannel() const {
    size_t worst = 0;
    for (size_t at = 1; at < sums_.size(); ++at)
      worst = shareOf(at) > shareOf(worst) ? at : worst;
    return worst;
  }

  /// The mean share of noise in the channels that are probabilities.
  double decidingShare() const {
    double sum = 0, count = 0;
    for (size_t at = 0; at < sums_.size(); ++at) {
      if (reference_.channels[at].probability) {
        sum += noiseOf(at) / reference_.channels[at].power;
        ++count;
      }
    }
    return sum / count;
  }

  /// For small noise that is normally distributed.
  double expectedFlips() const {
    return reference_.closeness * std::sqrt(shifts_ / rows_ / (2 * std::numbers::pi));
  }

  /// The share of the decisions that change, if it has any.
  std::optional<double> changed() const {
    if (!isFloat_)
      return elements_ > 0 ? 1 - equal_ / elements_ : 0;
    // What was seen overrules the estimate once it is beyond chance.
    if (rows_ > 0)
      return std::max(1 - std::exp(-expectedFlips()), (flips_ - 2 * std::sqrt(flips_)) / rows_);
    // Each channel counts alike, but for those with hardly a value above a threshold.
    double lost = 0, gained = 0, channels = 0;
    for (const Sums& sums : sums_) {
      lost += sums.lost / (sums.passed + 1);
      gained += sums.gained / (sums.passed + 1);
      channels += sums.passed / (sums.passed + 1);
    }
    if (reference_.probabilityPower == 0)
      return std::nullopt;
    return std::min(std::max(lost, gained) / std::max(channels, 0.5), 1.0);
  }

  const Reference& reference_;
  std::vector<Sums> sums_;
  bool isFloat_ = true;
  double elements_ = 0, equal_ = 0, cosines_ = 0, shifts_ = 0;
  size_t samples_ = 0, rows_ = 0, flips_ = 0;
};

} // namespace

Judge::Judge(const std::vector<Watched>& watched, size_t outputs, const Options& options)
    : references_(watched.begin(), watched.end()), outputs_(outputs), metric_(options.metric),
      goal_(options.goal) {
  if (goal_.metricDrop && !metric_)
    throw UsageError("the goal limits the drop of a metric, but there is none",
                     "give labels or a metric");
  byDefault_ = !goal_.decibels && !goal_.agreement && !goal_.metricDrop;
  if (byDefault_)
    goal_ = {kDefaultDecibels, kDefaultThresholdAgreement};
}

std::vector<std::string> Judge::names() const {
  std::vector<std::string> names;
  names.reserve(references_.size());
  for (const Reference& reference : references_)
    names.push_back(reference.watched.name);
  return names;
}

void Judge::notice(const std::vector<Tensor>& exact, const std::optional<Tensor>& padding) {
  for (size_t at = 0; at < references_.size(); ++at)
    references_[at].add(withoutPadding(exact[at], padding), /*judged=*/false);
}

void Judge::keep(size_t sample, const std::vector<Tensor>& exact,
                 const std::optional<Tensor>& padding) {
  Kept& kept = kept_[sample] = {.padding = padding, .score = metric_ ? score(sample, exact) : 0};
  PendingFile file(folder_.path() / std::to_string(sample));
  for (size_t at = 0; at < references_.size(); ++at) {
    Tensor tensor = withoutPadding(exact[at], padding);
    references_[at].add(tensor, /*judged=*/true);
    kept.types.emplace_back(tensor.type(), tensor.dims());
    file.append(tensor.bytes());
    elements_ += tensor.count();
  }
  file.commit();
}

std::vector<Tensor> Judge::recall(size_t sample) const {
  FileContents file(folder_.path() / std::to_string(sample));
  std::span<const std::byte> bytes = file.bytes();
  std::vector<Tensor> tensors;
  for (const auto& [type, dims] : kept_.at(sample).types) {
    tensors.push_back(Tensor::fromBytes(type, dims, bytes.first(checkedByteSize(type, dims))));
    bytes = bytes.subspan(tensors.back().bytes().size());
  }
  return tensors;
}

void Judge::finish(bool heldOut) {
  heldOut_ = heldOut;
  bool decides = false;
  for (Reference& reference : references_) {
    reference.finish();
    if (byDefault_ && reference.closeness > 0)
      goal_.agreement = kDefaultAgreement;
    decides |=
        reference.watched.judged && (reference.closeness > 0 || reference.probabilityPower > 0);
  }
  if (!goal_.decibels && !goal_.metricDrop && !decides)
    throw Error("the goal is an agreement, but no output holds class scores or probabilities",
                "set the goal with --min-snr, or leave it to the default");
}

double Judge::margin() const {
  // Samples that also calibrated flatter the model, and a few values may all be near by chance.
  double decibels =
      0.5 + 3 / std::sqrt(kept_.size()) + (heldOut_ ? 0 : 1) + 12 / std::max(elements_, 1.0);
  return std::pow(10, decibels / 10);
}

double Judge::score(size_t sample, const std::vector<Tensor>& tensors) const {
  std::vector<NamedTensor> outputs(outputs_);
  for (size_t at = 0; at < outputs_; ++at)
    outputs[at] = {references_[at].watched.name, tensors[at]};
  return metric_->score(sample, outputs);
}

Limit Judge::limitOf(const MetricChange& change, double squares) const {
  double drop = change.before - change.after, count = change.samples;
  double error = std::sqrt(std::max(squares / count - drop * drop, 0.0) / count);
  // A metric moves in jumps, and says little more than on which side of the limit it is.
  auto loadOf = [&](double x) {
    return x <= *goal_.metricDrop ? (x > 0 ? std::max(x / *goal_.metricDrop, 0.25) : 0.25)
                                  : std::fmin(std::fmax(x / *goal_.metricDrop, 2), 4);
  };
  return {loadOf(drop), 0, loadOf(drop + error) / loadOf(drop),
          format("{} falls from {:.4g} to {:.4g}", change.name, change.before, change.after),
          format("--max-drop {:.2g}", drop * 1.1)};
}

Verdict Judge::compare(const std::vector<size_t>& samples, const Run& run, bool withMetric) const {
  std::vector<Tally> tallies(references_.begin(), references_.end());
  Verdict verdict;
  if (withMetric && metric_)
    verdict.metric = {.name = metric_->name, .samples = samples.size()};
  double squares = 0;
  for (size_t sample : samples) {
    std::vector<Tensor> exact = recall(sample), actual = run(sample);
    const Kept& kept = kept_.at(sample);
    for (size_t at = 0; at < tallies.size(); ++at)
      tallies[at].add(exact[at], withoutPadding(actual[at], kept.padding));
    if (verdict.metric) {
      double after = score(sample, actual);
      verdict.metric->before += kept.score / samples.size();
      verdict.metric->after += after / samples.size();
      squares += std::pow(after - kept.score, 2);
    }
  }
  double noise = 0;
  for (const Tally& tally : tallies) {
    verdict.outputs.push_back(tally.quality());
    tally.addLimits(goal_, margin(), verdict.limits);
    verdict.limits.push_back(byDefault_ && tally.isJudged() ? tally.limitOfVariation() : Limit());
    verdict.limits.back().margin = margin();
    noise += tally.isJudged() ? tally.share() : 0;
  }
  bool steers = verdict.metric && goal_.metricDrop;
  verdict.limits.push_back(steers ? limitOf(*verdict.metric, squares) : Limit());
  verdict.limits.back().estimate = noise;
  return verdict;
}

} // namespace wherry::quantize
