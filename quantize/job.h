// What the steps of quantizeModel share, and those steps, one a file. quantize.cpp gives their
// order, and each fills in more of the Job.
#pragma once

#include "quantize/judge.h"
#include "quantize/plan.h"
#include "quantize/rounding.h"
#include "quantize/samples.h"

namespace wherry::quantize {

/// A grid, with the values that it is held within if a Clip does that.
struct HeldGrid : Grid {
  Interval range() const { return held ? *held : rangeOf(*this); }

  std::optional<Interval> held;
};

/// What was seen of a site's tensor. A table's has none of it.
struct Statistics {
  const HeldGrid& gridOf(int bits, Extent extent = Extent::Whole) const {
    return bits == 8 ? bytes : words[int(extent)];
  }

  /// On the samples that calibrate, and on those that judge.
  Histogram seen, unseen;
  RowRanges rows;
  HeldGrid bytes;
  /// By Extent.
  std::array<HeldGrid, 3> words;
};

/// For each Limit, an amount of its `estimate`.
using Loads = std::vector<double>;

/// What noise with a mean square of 1 at a site does to the outputs.
struct Sensitivity {
  /// Where only its products read the noise, and where all do.
  Loads ofProducts, ofAll;
  /// The same for Weights::noise of its products, if that was measured.
  Loads ofWeights;
};

/// A choice that is open at a site.
struct Offer {
  Choice choice;
  /// Time and size, each as a share of the whole model's in int8.
  double cost = 0;
  /// The share by which it makes the model larger than in int8.
  double growth = 0;
  Loads loads;
  /// The share of noise in the outputs from each of the site's products alone, and from storing it.
  std::vector<double> ofProducts;
  double ofStoring = 0;
};

struct Job {
  /// Those of a product that has any, by its position.
  Weights weightsOf(size_t at) const {
    return {plan.products[at].weightsIn(draft), plan.products[at].layout,
            moments[at] ? &*moments[at] : nullptr};
  }

  const Options& options;
  Prices prices;
  Samples samples;
  /// The float model.
  Draft draft;
  Types types;
  Plan plan;
  std::vector<Watched> watched;
  std::optional<Judge> judge;
  /// For each site.
  std::vector<Statistics> statistics;
  /// For each product that is fitted.
  std::vector<std::optional<Moments>> moments;
  /// For each site.
  std::vector<Sensitivity> sensitivities;
  std::vector<std::vector<Offer>> menu;
};

/// Runs the float model on the samples, smooths it, and finds the grids.
void calibrate(Job& job);
/// Rounds one site at a time, and measures the outputs.
void probe(Job& job);
/// Likewise for the weights, whose effect is otherwise inferred from that of their inputs.
void probeWeights(Job& job);
/// Prices each choice, and estimates its noise.
void makeMenu(Job& job);

/// The integers that a product's weights get from a choice that rounds them.
Reach reachOf(const Product& product, const Choice& choice);
/// The choice as it applies to one of its site's products.
LayerForm formOf(const Product& product, const Choice& choice);

/// Of its weights, with their scales and zero points.
int64_t bytesOf(const Product& product, LayerForm form);

/// The mean square of the error in a table, and its bytes.
std::pair<double, int64_t> measureTable(const Tensor& table, LayerForm form);
/// Appends nodes in the place of `gather`, whose indices have `rank`.
void writeTable(Draft& draft, const Node& gather, const Tensor& table, LayerForm form, int rank);

/// Writes the model for any choices. It keeps the weights that it has rounded for the next time.
class Writer {
public:
  explicit Writer(const Job& job) : job_(job) {}

  Draft write(const Choices& choices);

private:
  class Pass;

  const Job& job_;
  /// By product, and by whether the bias is int32.
  std::map<std::tuple<size_t, Reach, bool>, RoundedWeights> rounded_;
};

/// The model's inputs and outputs that become integers.
std::vector<std::pair<std::string, Grid>> edgesOf(const Job& job, const Choices& choices);

struct Result {
  Choices choices;
  Verdict verdict;
};

/// Whether the menu's estimates say that int8 weights are not enough for the goal.
bool turnsOnWeights(const Job& job);

/// The cheapest choices found that meet the goal. Throws if none do.
Result search(const Job& job, Writer& writer);

/// All but the sizes of the files.
Report summarize(const Job& job, const Result& result);

} // namespace wherry::quantize
