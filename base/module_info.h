// What the compiler knows about a model or a module, and tools show or check against. A module
// carries it as JSON in its description note.
#pragma once

#include "base/choice.h"
#include "base/size.h"

#include <optional>
#include <string>
#include <vector>

namespace wherry {

/// An integer q stands for the number (q - zeroPoint) * scale.
struct Quantization {
  double scale = 1;
  int64_t zeroPoint = 0;
};

/// One of a model's inputs or outputs. A symbolic size of an input is always one symbol alone.
struct TensorInfo {
  std::string name;
  DType type = DType::F32;
  Shape shape;
  std::optional<Quantization> quantization;
  /// What an input that carries state holds before the first run.
  std::optional<Tensor> initial;
};

/// One fused kernel call. Layers are listed in the order in which they run.
struct LayerInfo {
  std::string name;       ///< The first of the model's nodes that it computes.
  std::string operations; ///< What was fused: "conv+add+max".
  std::string schedule;   ///< How it is computed: "winograd4 6x16".
  std::string device = "cpu";
  Size macs;
  int64_t weightBytes = 0; ///< Those that no earlier layer has.

  /// The result as `after_layer` shows it: element (i, j, ...) is at i*strides[0] + j*strides[1]...
  DType type = DType::F32;
  Shape shape;
  Shape strides;
  /// Which of the reference evaluator's values that result should equal, if any does.
  std::optional<int64_t> origin;

  Size movedBytes; ///< Of its operands and its result, each counted once.
  Size liveBytes;  ///< Of the arena's buffers that are alive while it runs.

  /// Only where CompileOptions::tuning is given: what records call its kernel, and its choices in
  /// the order in which they were made.
  std::string kernel;
  std::vector<Choice> choices;
};

struct ModuleInfo {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  Size macs;

  // The rest is empty for a model that has not been compiled.
  std::string target;
  std::vector<LayerInfo> layers;
  /// The arena on one thread. Where sizes are symbolic and unbounded, only wherry_plan knows it.
  std::optional<int64_t> arenaBytes;
  /// What each further thread adds to the arena.
  std::optional<int64_t> scratchBytes;
  int64_t weightBytes = 0;
  int64_t codeBytes = 0;
  int64_t stackBytes = 0;
};

std::string toJson(const ModuleInfo& info);
ModuleInfo moduleInfoFromJson(std::string_view text);

/// The value of each symbol, from the dimensions of the inputs in the model's order.
Bindings bindSymbols(const std::vector<TensorInfo>& inputs, const std::vector<Dims>& dims);

} // namespace wherry
