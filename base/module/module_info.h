// What the compiler knows about a model or a module, and tools show or check against. A module
// carries it as JSON in its metadata.
#pragma once

#include "base/module/choice.h"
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

/// What an input has if it reads a state.
struct State {
  /// That gives the next value. Empty if only other methods do.
  std::string output;
  /// In the first run. Each size is a constant, or a symbol of an input that is no state.
  Shape firstShape;
};

/// One of a model's inputs or outputs. A symbolic size of an input is always one symbol alone.
struct TensorInfo {
  std::string name;
  DType type = DType::F32;
  Shape shape;
  std::optional<Quantization> quantization;
  /// What an input that carries state holds before the first run, if that is not zeros.
  std::optional<Tensor> initial;
  std::optional<State> state;
  /// Of a camera's frame, as Camera::channels.
  std::string channels;
};

/// One of a module's states, and what one method does with it.
struct StateInfo {
  /// It has the name of the inputs that read it.
  TensorInfo tensor;
  /// Along which it grows, by adding rows to those that it has.
  std::optional<int64_t> axis;
  /// The method's own, by position.
  std::optional<size_t> input, output;
  /// As WHERRY_STATE_BY_ROWS and WHERRY_STATE_IN_PLACE in abi.h.
  bool byRows = false, inPlace = false;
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

constexpr std::string_view kOnlyMethod = "main";

/// One method of one variant. That of a whole module is of its first method and its last variant,
/// and lists the others.
struct ModuleInfo {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  Size macs;
  /// The C functions that the user's program gives it, in the order of wherry_call::functions.
  std::vector<std::string> functions;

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
  /// Code for other targets, which is preferred to the above, the best first. Each one's
  /// `weightBytes`, and last this one's, leave out what it shares with those before it.
  std::vector<ModuleInfo> variants;

  std::string method{kOnlyMethod};
  /// The same states, in the same order, in every method.
  std::vector<StateInfo> states;
  /// Each method with its variants, the first included, if there are several.
  std::vector<ModuleInfo> methods;
};

/// The first method, which lists them all if there are several.
ModuleInfo describeWhole(std::vector<ModuleInfo> methods);
/// The position of a method. An empty name means the first, and an unknown one is an error.
size_t findMethod(const ModuleInfo& info, std::string_view name);
const ModuleInfo& methodOf(const ModuleInfo& info, std::string_view name);

/// The variant that has this target, or else `info` itself.
const ModuleInfo& variantFor(const ModuleInfo& info, std::string_view target);

std::string toJson(const ModuleInfo& info);
ModuleInfo moduleInfoFromJson(std::string_view text);

/// The value of each symbol, from the dimensions of the inputs in the model's order.
Bindings bindSymbols(const std::vector<TensorInfo>& inputs, const std::vector<Dims>& dims);

} // namespace wherry
