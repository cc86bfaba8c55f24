// Post-training quantisation. A float ONNX model and sample inputs become a standard ONNX model, in
// which each layer has the cheapest form that keeps the whole within a goal.
#pragma once

#include "base/module/target_info.h"
#include "base/options/compile.h"
#include "io/picture.h"

#include <functional>
#include <map>
#include <optional>
#include <set>

namespace wherry::quantize {

/// How good a model is, where more is better. It is summed a sample at a time, so that no model's
/// outputs need be kept.
struct Metric {
  /// For messages: "accuracy".
  std::string name;
  /// Of the outputs for Options::samples[sample], in the model's order and never as the bytes of
  /// Options::integerIo. A model's figure is the mean of these.
  std::function<double(size_t sample, const std::vector<NamedTensor>& outputs)> score;
};

/// What the user can afford to lose. Each limit that is given must hold. With none, the defaults
/// below do.
struct Goal {
  /// The least ratio of signal to noise of each output and of each of its channels, in dB. One
  /// probability among several, or one feature of a long vector, may be kChannelSlack below that.
  std::optional<double> decibels;
  /// The least share of the float model's decisions that are kept, from 0 to 1. See
  /// OutputQuality::agreement.
  std::optional<double> agreement;
  /// The most that Options::metric may fall, in its own units.
  std::optional<double> metricDrop;
};

constexpr double kDefaultDecibels = 20, kChannelSlack = 10;
/// An offset is no signal: a forecast of 300 ± 2 is useless at 20 dB. So by default the noise must
/// also be this far below the variation about the mean.
constexpr double kDefaultVariationDecibels = 17;
/// For a model that picks classes, and for any other. No noise is small enough for decisions that
/// are ties, so unlike a user's limit, these give way once an output has kAmpleDecibels.
constexpr double kDefaultAgreement = 0.97, kDefaultThresholdAgreement = 0.96, kAmpleDecibels = 35;

struct Options {
  /// The files that each hold the inputs of one run.
  std::vector<Path> samples;
  PictureOptions pictures;
  /// Sizes and frozen inputs, for the runs on the samples only.
  CompileOptions compile;
  /// Limits the forms to those that it runs well. With none, they are those of any CPU with floats.
  std::optional<TargetInfo> target;
  Goal goal;
  /// Reported before and after. It steers the choice only with Goal::metricDrop.
  std::optional<Metric> metric;
  /// The nodes to leave as they are, by name or by operator.
  std::set<std::string> keepFloat;
  /// Leaves all but convolutions and matrix products as they are.
  bool productsOnly = false;
  /// Makes the float32 inputs and outputs integers.
  bool integerIo = false;
};

/// real = (integer - zero) * scale
struct Grid {
  float scale = 1;
  int zero = 0;
  DType type = DType::I8;
};

/// How far quantised values are from the float model's.
struct Loss {
  double signal = 0, noise = 0; ///< Sums of squares.

  /// The ratio of signal to noise, which is infinite where there is none.
  double decibels() const;
};

/// How a layer computes.
enum class LayerForm {
  Int8,     ///< int8 activations and weights
  Dynamic,  ///< int8 weights, and activations that are rounded to 8 bits by their range in each run
  Int16,    ///< int16 activations, int8 weights
  Weights4, ///< int4 weights in blocks, float activations
  Weights8, ///< int8 weights, float activations
  Weights16, ///< float16 weights, float activations
  Float,
};

/// "int8", "dynamic", "int16", "weights-int4", "weights-int8", "weights-float16", "float"
std::string_view nameOf(LayerForm form);

/// A node with weights, a table of embeddings, or any other node that computes in integers.
struct Layer {
  std::string name, op;
  LayerForm form = LayerForm::Float;
  int64_t floatBytes = 0, bytes = 0; ///< Of its weights, before and after.
  /// An estimate of the ratio of signal to noise at the model's outputs, were this layer the only
  /// one quantised, in `form`. Infinite if it loses nothing.
  double decibels = 0;
};

struct OutputQuality {
  std::string name;
  Loss whole;
  /// The mean over the samples of the cosine to the float model's output.
  double cosine = 1;
  /// The axis that `channels` lie along, or none if the output is judged as a whole.
  std::optional<int> channelAxis;
  std::vector<Loss> channels;
  /// The position in `channels` of the one that is furthest from the goal.
  std::optional<size_t> worstChannel;
  /// Of an output that holds scores: the expected share of the float model's decisions that are
  /// kept, which are the top class of a row and whether a probability passes a threshold.
  std::optional<double> agreement;
  /// Of an output that is one row of scores: on how many judged samples the highest is the same.
  std::optional<size_t> sameTop;
};

struct MetricChange {
  std::string name;
  double before = 0, after = 0;
  size_t samples = 0;
};

struct Report {
  /// With the defaults filled in.
  Goal goal;
  /// The worst is first.
  std::vector<Layer> layers;
  /// Of the model exactly as it is written, on the judged samples.
  std::vector<OutputQuality> outputs;
  std::optional<MetricChange> metric;
  size_t calibrationSamples = 0, judgedSamples = 0;
  /// False if the samples were too few to keep any from calibration, so that the same ones judged.
  bool heldOut = true;
  /// The inputs and outputs that became integers.
  std::vector<std::pair<std::string, Grid>> edges;
  /// How many nodes of each operator still compute with floats.
  std::map<std::string, int> floatOperators;
  /// Of the two files.
  int64_t floatBytes = 0, bytes = 0;
};

/// Replaces `output` only if all goes well. A goal that cannot be met is an Error, which names the
/// layers that lose most and the best that is possible.
Report quantizeModel(const Path& model, const Options& options, const Path& output);

} // namespace wherry::quantize
