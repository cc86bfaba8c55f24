// The steps of quantizeModel, one a file. quantize.cpp gives their order.
#pragma once

#include "quantize/draft.h"
#include "quantize/quantize.h"

namespace wherry::quantize {

/// The type and shape of tensors, by name.
using Types = std::map<std::string, TensorInfo>;

/// The first opset whose DequantizeLinear has a scale for each channel.
constexpr int64_t kLeastOpset = 13;

/// Rewrites the operators of an older opset as those of kLeastOpset.
void upgradeOpset(Draft& draft, const Types& types);

/// Makes initialisers of the weights that the model works out from other constants.
void foldWeights(Draft& draft);
/// Folds batch normalisation, and any factor or sum for each channel, into the weights before it.
void foldChannelScales(Draft& draft);

enum class Role {
  Float,    ///< It is left as it is.
  Weighted, ///< A convolution or matrix product.
  Computes, ///< Its result has a range of its own.
  Moves,    ///< Its results are elements of its first input, and keep that one's grid.
};

struct Plan {
  /// For each node.
  std::vector<Role> roles;
  /// For each tensor that is rounded, the one whose range gives its grid.
  std::map<std::string, std::string> gridOwners;
};

/// The tensors whose types upgradeOpset and makePlan need.
Names tensorsToDescribe(const Draft& draft);
Plan makePlan(const Draft& draft, const Types& types, const Options& options);
/// How many of a node's inputs, from the first, are data and not parameters.
int dataInputsOf(const Node& node);
/// Throws if the model has quantised operators already.
void refuseQuantized(const Draft& draft, const Path& path);

/// For each tensor that is rounded.
using Grids = std::map<std::string, Grid>;

/// With `integerIo`, the inputs and outputs that have grids become int8.
void writeQdq(Draft& draft, const Plan& plan, const Grids& grids, bool integerIo);

/// A quantised copy of one layer, beside the float model and reading its tensors.
struct IsolatedLayer {
  std::string name, op;
  std::string exact, rounded; ///< The two results.
};
std::vector<IsolatedLayer> writeIsolatedLayers(Draft& draft, const Plan& plan, const Grids& grids);

/// Runs drafts on the samples, compiled for this machine.
class Measurer {
public:
  Measurer(const Path& model, std::vector<TensorInfo> inputs, const Options& options);

  Types describe(Draft draft, const Names& tensors) const;
  /// The grids that cover all that the samples give.
  Grids calibrate(Draft draft, const Plan& plan);
  /// These two follow calibrate(), and use some of the samples.
  std::vector<Loss> layerLosses(Draft draft, const Plan& plan, const Grids& grids) const;
  std::vector<Loss> outputLosses(const Draft& quantized) const;
  size_t comparedSamples() const { return compared_.size(); }

private:
  using Visit = std::function<void(const Path& sample, std::vector<Tensor> outputs)>;
  std::vector<Tensor> read(const Path& sample) const;
  CompileOptions optionsFor(const std::vector<Tensor>& inputs) const;
  void run(const Draft& draft, const std::vector<Path>& samples, const char* step,
           const Visit& visit) const;

  const Options& options_;
  std::vector<TensorInfo> inputs_;
  std::vector<Path> compared_;
  std::map<Path, std::vector<Tensor>> floatOutputs_;
};

} // namespace wherry::quantize
