// --inputs and --outputs, for any format whose nodes are joined by named tensors.
#pragma once

#include "base/options/import.h"

namespace wherry {

using Names = std::vector<std::string>;

/// A model's main graph. A tensor that no node gives, and that is no input, is a constant.
struct Network {
  struct Node {
    Names reads, gives;
  };
  std::vector<Node> nodes;
  Names inputs, outputs;
};

struct Cut {
  Names inputs, outputs;
  /// For each node, whether it lies between those.
  std::vector<bool> keeps;
};

inline bool isCut(const ImportOptions& options) {
  return !options.cutInputs.empty() || !options.cutOutputs.empty();
}

/// Throws if a name is unknown, if the outputs need an input that is not among the cut's, or if
/// they do not need one that is.
Cut cutNetwork(const Network& network, const ImportOptions& options);

} // namespace wherry
