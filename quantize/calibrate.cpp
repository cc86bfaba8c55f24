// One module gives every tensor that could be rounded. A few samples show its channels' ranges, by
// which the model is smoothed; then all of them fill histograms and moments, whose sizes are fixed.
#include "driver/progress.h"
#include "quantize/equalize.h"
#include "quantize/job.h"

#include <algorithm>

namespace wherry::quantize {
namespace {

constexpr size_t kSamplesForSmoothing = 16, kSamplesForMoments = 64;
/// The rows or windows of its input that a product's weights are fitted to.
constexpr int64_t kRowsForMoments = 3072;
/// A grid of 16 bits can well spare three for the inputs to come. One at an end of the model needs
/// them more, as it may have to hold both boxes and scores.
constexpr double kWordHeadroom = 8, kEdgeHeadroom = 1.4;
/// The shorter grids' range over that of bytes. Much of their gain is in clipping less.
constexpr double kWinograd2Headroom = 4, kWinograd4Headroom = 1.6;
/// Transforms magnify an input 4 or 100 times. For the first, the sums are the tighter limit.
constexpr int kMostOfWinograd2 = 4095, kMostOfWinograd4 = INT16_MAX / 100;

/// The finest grid of int16 that covers `range` with the integers from -`most` to `most`.
HeldGrid gridWithin(Interval range, int most) {
  constexpr double kWordSteps = UINT16_MAX;
  float scale = gridOver(range, DType::I16).scale * kWordSteps / (2 * most);
  int below = std::lround(-range.low / scale);
  return {{scale, below - most, DType::I16},
          Interval{double(scale) * -below, double(scale) * (2 * most - below)}};
}

class Calibrator {
public:
  explicit Calibrator(Job& job)
      : job_(job), plan_(job.plan), runner_(observer(), job.samples, true) {}

  void run() {
    smooth();
    job_.statistics.resize(plan_.sites.size());
    for (const Product& product : plan_.products)
      job_.moments.push_back(product.isFitted()
                                 ? std::optional(Moments(product.layout, product.window))
                                 : std::nullopt);
    const Samples& samples = job_.samples;
    // The user's metric is called for these, and may as well fail early.
    forEach(samples.judged, "running the float model", [&](size_t sample) {
      job_.judge->keep(sample, watched(), padding_);
      addToHistograms(sample, &Statistics::unseen);
    });
    bool heldOut = samples.calibration != samples.judged;
    std::vector<size_t> fitting = spread(samples.calibration, kSamplesForMoments);
    forEach(samples.calibration, "calibrating", [&](size_t sample) {
      if (heldOut)
        job_.judge->notice(watched(), padding_);
      addToHistograms(sample, &Statistics::seen);
      if (std::ranges::binary_search(fitting, sample))
        addToMoments(kRowsForMoments / fitting.size());
    });
    refuseBlankInputs();
    job_.judge->finish(heldOut);
    for (std::optional<Moments>& moments : job_.moments)
      if (moments)
        moments->finish();
    for (size_t at = 0; at < plan_.sites.size(); ++at)
      findGrids(plan_.sites[at], job_.statistics[at]);
  }

private:
  Draft observer() {
    Names wanted = job_.judge->names();
    for (const Site& site : plan_.sites)
      if (site.table.empty())
        wanted.push_back(site.tensor);
    for (const Product& product : plan_.products)
      if (product.isFitted())
        wanted.push_back(product.input);
    std::set<std::string> known;
    for (const TensorInfo& input : job_.samples.inputs())
      known.insert(input.name);
    std::ranges::copy_if(wanted, std::back_inserter(observed_),
                         [&](const std::string& name) { return known.insert(name).second; });
    Draft draft = job_.draft;
    draft.setOutputs(observed_);
    return draft;
  }

  void forEach(const std::vector<size_t>& samples, const char* what,
               const std::function<void(size_t)>& visit) {
    Step step(what);
    for (size_t at = 0; at < samples.size(); ++at) {
      step.update(format("{}, sample {} of {}", what, at + 1, samples.size()));
      std::vector<Tensor> inputs = job_.samples.read(samples[at]);
      padding_ = job_.samples.paddingOf(inputs);
      tensors_.clear();
      std::vector<Tensor> outputs = runner_.run(samples[at], inputs);
      for (size_t i = 0; i < inputs.size(); ++i) {
        const std::string& name = job_.samples.inputs()[i].name;
        tensors_[name] = inputs[i];
        if (inputs[i].type() != DType::F32 || sumOfSquares(inputs[i]) != 0)
          notBlank_.insert(name);
      }
      for (size_t i = 0; i < outputs.size(); ++i)
        tensors_[observed_[i]] = outputs[i];
      applySmoothing();
      visit(samples[at]);
    }
  }

  /// Makes the tensors those of the smoothed model, which saves compiling that.
  void applySmoothing() {
    for (const auto& [name, change] : rescaled_) {
      if (!tensors_.contains(change.source))
        continue;
      const Tensor& source = tensors_[change.source];
      if (name != change.source)
        tensors_[name] = Tensor::fromBytes(source.type(), source.dims(), source.bytes());
      scaleChannels(tensors_[name], change.axis, change.factors);
    }
  }

  std::vector<Tensor> watched() {
    std::vector<Tensor> tensors;
    for (const std::string& name : job_.judge->names())
      tensors.push_back(tensors_.at(name));
    return tensors;
  }

  bool hasOnlyRows(const Site& site) const {
    return std::ranges::all_of(site.products,
                               [&](size_t at) { return plan_.products[at].isMatrixProduct(); });
  }

  /// What padding holds reaches no result that matters, so it may as well be clipped.
  Tensor unpadded(const std::string& name) {
    const Site& site = plan_.sites[plan_.siteOf.at(name)];
    bool rows = hasOnlyRows(site) && !site.products.empty();
    return rows ? withoutPadding(tensors_.at(name), padding_) : tensors_.at(name);
  }

  void smooth() {
    std::map<std::string, ChannelRanges> ranges;
    std::map<std::string, int> axes;
    for (const Product& product : plan_.products)
      if (product.isFitted())
        axes[product.input] = product.isMatrixProduct() ? -1 : 1;
    forEach(spread(job_.samples.calibration, kSamplesForSmoothing), "finding outliers",
            [&](size_t sample) {
              for (const auto& [name, axis] : axes) {
                ChannelRanges& range = ranges[name];
                range.add(unpadded(name), axis);
                if (!std::ranges::all_of(range.squares, [](float x) { return std::isfinite(x); }))
                  throw notFinite(sample, name);
              }
            });
    rescaled_ = equalize(job_.draft, plan_, job_.types, ranges, job_.prices);
  }

  Error notFinite(size_t sample, const std::string& tensor) const {
    return Error(
        format("{} gives the tensor {} values that are not finite",
               quote(job_.samples.path(sample).string()),
               quote(rescaled_.contains(tensor) ? rescaled_.at(tensor).source : tensor)),
        "remove that sample, or leave the layers beside that tensor out with --keep-float");
  }

  /// A state that the samples leave at 0 would get a grid by guesswork, and no trial would show it.
  void refuseBlankInputs() const {
    std::map<std::string, std::string> blankSources;
    for (const TensorInfo& input : job_.samples.inputs())
      if (!notBlank_.contains(input.name))
        blankSources[input.name] = input.name;
    for (const Node& node : job_.draft.graph().node()) {
      Names data = dataOf(job_.draft, node);
      if (data.empty() ||
          !std::ranges::all_of(data, [&](auto& x) { return blankSources.contains(x); }))
        continue;
      const std::string& input = blankSources[data[0]];
      if (plan_.roleOf(node) == Role::Product)
        throw Error(format("the input {} is all zeros in every sample, so nothing shows what "
                           "layer {} will be given",
                           quote(input), quote(node.name())),
                    "give samples of real inputs, and for a state those from the middle of a "
                    "stream; or leave that layer out with --keep-float");
      if (kindOf(node) != Role::Product)
        for (const std::string& output : node.output())
          blankSources[output] = input;
    }
  }

  void addToHistograms(size_t sample, Histogram Statistics::* histogram) {
    for (size_t at = 0; at < plan_.sites.size(); ++at) {
      const Site& site = plan_.sites[at];
      if (!site.table.empty())
        continue;
      Tensor values = unpadded(site.tensor);
      if (!(job_.statistics[at].*histogram).add(values))
        throw notFinite(sample, site.tensor);
      if (histogram == &Statistics::seen && !site.stored && hasOnlyRows(site))
        job_.statistics[at].rows.add(values);
    }
  }

  void addToMoments(int64_t rows) {
    for (size_t at = 0; at < plan_.products.size(); ++at)
      if (job_.moments[at])
        job_.moments[at]->add(unpadded(plan_.products[at].input), rows);
  }

  bool takesPlainPictures(const Site& site) const {
    const Options& options = job_.options;
    return site.edge && site.tensor == job_.samples.inputs()[0].name &&
           options.pictures.mean.empty() && options.pictures.deviation.empty() &&
           isPicture(FileContents(options.samples[0]).text());
  }

  void findGrids(const Site& site, Statistics& statistics) const {
    auto widened = [&](Interval range, double factor) {
      return Interval{std::max(range.low * factor, std::min(site.bounds.low, 0.0)),
                      std::min(range.high * factor, std::max(site.bounds.high, 0.0))};
    };
    // The fewer the samples, the further the next input may go beyond them.
    double count = job_.samples.calibration.size(), headroom = 1 + 0.5 / count;
    constexpr double kLeastToClip = 4;
    Interval all = statistics.seen.range();
    bool clips = site.beforeWeights && !site.input && !site.output && count >= kLeastToClip;
    Interval range = widened(clips ? statistics.seen.clipped() : all, headroom);
    if (site.input && site.edge) {
      // An application fills these bytes, and no value that it has shown may be out of reach.
      Interval unseen = statistics.unseen.range();
      range = all = {std::min(all.low, unseen.low), std::max(all.high, unseen.high)};
    }
    Interval beyond = statistics.seen.tails();
    range = widened({std::min(range.low, beyond.low), std::max(range.high, beyond.high)}, 1);
    // A probability may reach 1 on any input, whatever it does on these. And an int8 input that
    // takes plain pictures then takes each pixel as it is, less 128.
    if ((site.bounds.low == 0 && site.bounds.high == 1) || takesPlainPictures(site))
      all = range = {0, 1};
    statistics.bytes = {gridOver(range, DType::I8)};
    Interval words = widened(all, site.edge ? headroom * kEdgeHeadroom : kWordHeadroom);
    statistics.words = {HeldGrid{gridOver(words, DType::I16)},
                        gridWithin(widened(range, kWinograd2Headroom), kMostOfWinograd2),
                        gridWithin(widened(range, kWinograd4Headroom), kMostOfWinograd4)};
  }

  Job& job_;
  Plan& plan_;
  Names observed_;
  Runner runner_;
  std::map<std::string, Rescaled> rescaled_;
  /// The inputs that some sample gives a value other than 0.
  std::set<std::string> notBlank_;
  /// Of the sample in hand.
  std::map<std::string, Tensor> tensors_;
  std::optional<Tensor> padding_;
};

} // namespace

void calibrate(Job& job) { Calibrator(job).run(); }

} // namespace wherry::quantize
