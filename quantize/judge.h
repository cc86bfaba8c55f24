// Holds a model's outputs against the float model's, and says how near the goal they are.
#pragma once

#include "quantize/reference.h"

namespace wherry::quantize {

/// One thing that the goal asks. Each model has the same list of them.
struct Limit {
  /// The noise over the most that is allowed, so that the limit holds up to 1.
  double load = 0;
  /// Roughly in proportion to the load, and a sum over the causes of noise even on few samples.
  double estimate = 0;
  /// What the load is multiplied by, for the inputs that the samples do not show.
  double margin = 1;
  /// For an error: what was reached, and any flag that would accept it.
  std::string state, flag;
};

struct Verdict {
  /// Those of each watched tensor, in this order.
  enum { kWhole, kChannel, kDecisions, kVariation, kLimitsOfEach };

  /// After those of the tensors comes the metric's, whose estimate is the share of noise in the
  /// outputs.
  std::vector<Limit> limits;
  std::vector<OutputQuality> outputs;
  std::optional<MetricChange> metric;
};

class Judge {
public:
  /// The model's own `outputs` come first among the `watched`.
  Judge(const std::vector<Watched>& watched, size_t outputs, const Options& options);

  /// The watched tensors of the float model, for a sample that calibration uses.
  void notice(const std::vector<Tensor>& exact, const std::optional<Tensor>& padding);
  /// Likewise for one that judges. They are kept on disk.
  void keep(size_t sample, const std::vector<Tensor>& exact, const std::optional<Tensor>& padding);
  /// After the last of those.
  void finish(bool heldOut);

  using Run = std::function<std::vector<Tensor>(size_t sample)>;
  Verdict compare(const std::vector<size_t>& samples, const Run& run, bool withMetric) const;

  std::vector<std::string> names() const;
  /// With the defaults filled in.
  const Goal& goal() const { return goal_; }
  bool hasDefaultGoal() const { return byDefault_; }
  /// Limit::margin of a limit on noise.
  double margin() const;
  /// The mean over the samples of how many values are judged.
  double elements() const { return elements_ / kept_.size(); }

private:
  struct Kept {
    std::vector<std::pair<DType, Dims>> types;
    std::optional<Tensor> padding;
    double score = 0;
  };
  std::vector<Tensor> recall(size_t sample) const;
  double score(size_t sample, const std::vector<Tensor>& tensors) const;
  Limit limitOf(const MetricChange& change, double squares) const;

  std::vector<Reference> references_;
  size_t outputs_;
  const std::optional<Metric>& metric_;
  Goal goal_;
  bool byDefault_, heldOut_ = true;
  double elements_ = 0;
  TemporaryFolder folder_;
  std::map<size_t, Kept> kept_;
};

} // namespace wherry::quantize
