// Post-training quantisation: a float ONNX model and sample inputs become a standard QDQ model.
#pragma once

#include "base/options/compile.h"
#include "io/picture.h"

#include <optional>
#include <set>

namespace wherry::quantize {

struct Options {
  /// The files that each hold the inputs of one run.
  std::vector<Path> samples;
  PictureOptions pictures;
  /// Sizes and frozen inputs, for calibration only.
  CompileOptions compile;
  /// The nodes to leave as they are, by name or by operator.
  std::set<std::string> keepFloat;
  /// Leaves all but convolutions and matrix products as they are.
  bool productsOnly = false;
  /// Makes the float32 inputs and outputs int8.
  bool integerIo = false;
};

/// real = (int8 - zero) * scale
struct Grid {
  float scale = 1;
  int zero = 0;
};

/// How far quantised values are from the float model's.
struct Loss {
  std::string name;
  std::string op;               ///< Of a layer.
  double signal = 0, noise = 0; ///< Sums of squares.
  /// Of an output that is one row of scores: on how many samples the highest is the same.
  std::optional<size_t> sameTop;

  /// The ratio of signal to noise, which is infinite where there is none.
  double decibels() const;
};

struct Report {
  /// Each alone, given the float model's inputs to it. The worst is first.
  std::vector<Loss> layers;
  /// Of the whole model.
  std::vector<Loss> outputs;
  size_t comparedSamples = 0;
  /// The inputs and outputs that became int8.
  std::vector<std::pair<std::string, Grid>> edges;
  /// How many nodes of each operator still compute with floats.
  std::map<std::string, int> floatOperators;
  int64_t bytes = 0;
};

/// Replaces `output` only if all goes well.
Report quantizeModel(const Path& model, const Options& options, const Path& output);

} // namespace wherry::quantize
