// One description of a decoder-only transformer. An architecture is a row of it, and a file's
// settings fill in the sizes.
#pragma once

#include "compiler/import/language/rotary.h"
#include "compiler/import/pretrained/checkpoint.h"
#include "io/settings.h"

namespace wherry::language {

/// What an architecture's name alone says.
struct Architecture {
  std::string_view name;
  /// Queries, keys and values are one matrix, and so are the gate and the projection up.
  bool fused = false;
  /// Each head of the queries and keys is normalised.
  bool normalizesHeads = false;
  /// The results of attention and of the feed-forward network are normalised too.
  bool normalizesResults = false;
  /// Embeddings are multiplied by the root of their width.
  bool scalesEmbeddings = false;
  std::string_view activation = "silu";
  /// Every layer has a window but each `windowPeriod`th, and rotates at its own rate. If this is 0,
  /// all layers are alike, unless the settings list them.
  int64_t windowPeriod = 0;
};

/// Throws if there is none.
const Architecture& architectureNamed(std::string_view name);

/// The names of a model's tensors, without ".weight" or ".bias".
struct Names {
  std::string embedding, finalNorm, head;
  /// The others follow this, the layer's number and a dot.
  std::string layer;
  std::string attentionNorm, query, key, value, queryKeyValue, queryNorm, keyNorm, output,
      outputNorm;
  std::string feedNorm, gate, up, gateUp, down, downNorm;
};

enum class Activation { Silu, Gelu, GeluByTanh, Relu };

/// By the name that transformers gives it.
std::optional<Activation> activationNamed(std::string_view name);

struct Description {
  Architecture architecture;
  Names names;
  int64_t vocabulary, width, feedWidth, heads, keyHeads, headWidth, context;
  /// For each layer, how many keys a query sees, or 0 for all.
  std::vector<int64_t> windows;

  /// Of the layers without a window, and of those with one.
  Rotary rotary, windowRotary;
  /// A pair is two neighbours, and not one feature from each half.
  bool rotatesNeighbours = false;

  Activation activation;
  double epsilon;
  /// What is added to the weights of each normalisation.
  double normOffset = 0;
  /// Of the scores; 0 stands for one over the root of a head's width.
  double queryScale = 0;
  /// If it is positive, logits are squeezed to within it.
  double logitCap = 0;
  /// The projections that add a bias, by their names.
  std::set<std::string> biased;
};

/// Each refuses any setting that it does not follow, and tells `weights` which of them are idle.
Description describeConfig(const Settings& config, Checkpoint& weights);
Description describeGguf(const GgufFile& file, Checkpoint& weights);

/// The windows of `layers` layers, of which each `period`th has none, unless that is 0.
std::vector<int64_t> periodicWindows(int64_t layers, int64_t window, int64_t period);

} // namespace wherry::language
