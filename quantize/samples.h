// The user's samples, and drafts that are compiled for this machine to run on them. A sample is
// read each time that it is needed, so memory does not grow with their number.
#pragma once

#include "quantize/draft.h"
#include "quantize/quantize.h"
#include "remote/device.h"

namespace wherry::quantize {

/// At most `most` of `items`, evenly spaced.
std::vector<size_t> spread(const std::vector<size_t>& items, size_t most);

class Samples {
public:
  Samples(const Path& model, std::vector<TensorInfo> described, const Options& options);

  const Path& path(size_t sample) const { return options_.samples[sample]; }
  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  std::vector<Tensor> read(size_t sample) const;
  /// A text model's mask of the positions that are not padding, if it has one and some are.
  std::optional<Tensor> paddingOf(const std::vector<Tensor>& inputs) const;

  /// With the sizes of the largest sample.
  const CompileOptions& largest() const { return largest_; }
  /// With the sizes that all have, or none if they differ.
  const CompileOptions& any() const { return alike_ ? largest_ : options_.compile; }
  /// For the largest sample.
  Types describe(Draft draft, const Names& tensors) const;

  /// Positions in Options::samples. Only a lone sample is in both.
  std::vector<size_t> calibration, judged;

private:
  bool areCopies() const;

  const Options& options_;
  std::vector<TensorInfo> inputs_;
  CompileOptions largest_;
  bool alike_ = true;
};

class Runner {
public:
  /// With `cached`, the module is kept for another run of the command.
  Runner(const Draft& draft, const Samples& samples, bool cached);

  /// Errors name `sample`.
  std::vector<Tensor> run(size_t sample, const std::vector<Tensor>& inputs);

private:
  const Samples& samples_;
  TemporaryFolder folder_;
  Device device_;
  DeviceModule module_;
};

} // namespace wherry::quantize
