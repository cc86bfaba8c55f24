// What the reference evaluator is shown of a run, and what it says of that. It lives in the
// compiler's process, and the device answers to another.
#pragma once

#include "base/compare.h"
#include "base/module/module_info.h"

#include <map>

namespace wherry {

struct Evidence {
  std::vector<Tensor> inputs; ///< In the model's order.
  ModuleInfo module;          ///< Of the code that ran, if that is known.
  /// What the device left in each layer, by its position, each time that it ran: as layerValue()
  /// gives it, or as a vector of all its memory if hasLateLayout().
  std::map<size_t, std::vector<Tensor>> results;
  Tolerance tolerance; ///< This widens the bounds of those results.
  bool wantsLayers = false;
  bool wantsAudit = false; ///< Of the quantised lowering.
};

struct Verdict {
  /// From the model's inputs, end to end. Layers are there only if they are wanted.
  std::vector<Expected> outputs;
  std::map<size_t, Expected> layers;
  /// Each layer's results, held to what the results before it should have given.
  std::map<size_t, Comparison> comparisons;
  /// The first node, if any, whose quantised lowering strays from what the model says.
  std::string strayNode;
  Comparison stray;
};

/// Whether only the model's values can say where the elements of its result lie.
inline bool hasLateLayout(const LayerInfo& layer) {
  return isLate(layer.shape) || isLate(layer.strides);
}

/// What a LayerObserver was shown, as a tensor.
inline Tensor layerValue(const LayerInfo& layer, std::span<const std::byte> memory,
                         const Bindings& bindings) {
  int64_t count = memory.size() / byteWidth(layer.type);
  return Tensor::fromBytes(layer.type, {count}, memory)
      .strided(evaluate(layer.shape, bindings), evaluate(layer.strides, bindings));
}

} // namespace wherry
