// What the float model gives at one output: its channels, how strong each is, and how close its
// decisions are. Noise means nothing until it is set against these.
#pragma once

#include "quantize/quantize.h"

namespace wherry::quantize {

/// A tensor by which a model is judged, with what the nodes before it say of its meaning.
struct Watched {
  std::string name;
  /// False after a step such as non-maximum suppression, where the least change reorders all. What
  /// goes into that step is then watched too.
  bool judged = true;
  /// It is a concatenation, so its channels may be in different units.
  bool joined = false;
  /// A softmax or a sigmoid gives at least some of it.
  bool probabilities = false;
  /// Its rows may be the scores of classes.
  bool classes = false;
};

/// The highest scores of a row, and how noise moves the others against the first.
struct Ranking {
  Ranking(std::span<const double> row, bool probabilities);

  /// Of the first over the one in that place, in another row or the same. Of probabilities, it is
  /// in their logits, where noise is alike for the sure and the unsure.
  double lead(std::span<const double> row, size_t place) const;

  std::vector<size_t> top;
  bool probabilities;
};

class Reference {
public:
  explicit Reference(Watched watched) : watched(std::move(watched)) {}

  /// Any sample shows how close the decisions are and how far the values vary, but only the judged
  /// ones give the powers.
  void add(const Tensor& output, bool judged);
  void finish();

  /// Whether each row along the last axis picks a class.
  bool picksClass(const Dims& dims) const;

  struct Channel {
    /// The mean square that its noise is set against.
    double power = 0;
    bool probability = false;
    /// It may be kChannelSlack below the goal.
    bool slack = false;
  };

  Watched watched;
  std::optional<int> axis;
  /// Just one if there is no axis.
  std::vector<Channel> channels;
  /// As Channel::power, for the whole and for all its probabilities.
  double power = 0, probabilityPower = 0;
  /// The share of the rows whose first class leads by less than a small amount, over that amount.
  double closeness = 0;
  /// The variance of each channel, or just one for the whole. It is 0 where it says nothing.
  std::vector<double> variances;

private:
  struct Slice {
    void add(std::span<const double> values, bool judged);
    double variance() const;

    double energy = 0;
    bool withinUnit = true;
    /// Of all the samples.
    double count = 0, sum = 0, squares = 0;
  };
  void addDecisions(const Tensor& output);
  void chooseAxis();
  void setPowers(const std::vector<Slice>& slices);
  void setVariances(const std::vector<Slice>& slices);
  void findCloseness();

  /// For each axis, each of its slices; none if its size varies.
  std::vector<std::vector<Slice>> axes_;
  Slice whole_;
  double elements_ = 0, samples_ = 0;
  /// For each row, the first class's lead over the second, and that which the next few suggest.
  std::vector<std::pair<double, double>> leads_;
};

} // namespace wherry::quantize
