// The options that decide which graph a model's file becomes.
#pragma once

#include "base/error.h"
#include "base/os/file.h"
#include "base/size.h"

#include <map>
#include <string>

namespace wherry {

/// --input: how the app's frames become an input of the model.
struct Camera {
  /// The frame's channels in the order of memory, as in "bgr" or "rgba". Empty means the model's.
  std::string channels;
  bool planar = false; ///< NCHW, and not NHWC.
  /// The model gets (byte / 255 - mean) / deviation. Each has no value, one, or one for each of the
  /// model's channels.
  std::vector<double> mean, deviation;
  /// Of a frame that is resized, or 0 for the model's own.
  int64_t width = 0, height = 0;
  int64_t stride = 0;   ///< The bytes from one row to the next, or 0 where rows are dense.
  int64_t rotation = 0; ///< The degrees clockwise that turn it upright.
  /// Each run gives those four, in one more input.
  bool anyGeometry = false;
  std::string resize = "crop"; ///< Or "stretch" or "pad".
  /// Of YUV, which is otherwise BT.601 from 0 to 255, as in JPEG.
  bool limitedRange = false, bt709 = false;
  bool modelIsBgr = false; ///< The model was trained on BGR.
};

/// --custom: the user's C function for an operator.
struct Function {
  std::string symbol;
  /// Outputs that the model does not describe have the type and shape of the first input.
  bool likeInput = false;
};

/// The two parts of NAME=MODEL. Without a model, NAME is a signature of the main one, or `*` for
/// all.
inline std::pair<std::string, Path> splitMethod(const std::string& word) {
  size_t at = word.find('=');
  return {word.substr(0, at), at == std::string::npos ? "" : word.substr(at + 1)};
}

struct ImportOptions {
  /// --method. With any, a name in the other options may have METHOD: before it.
  std::vector<std::string> methods;
  /// --shape: the sizes of inputs, by name.
  std::map<std::string, Dims> shapes;
  /// --dim: the value of a symbolic dimension, or its bounds, by name.
  std::map<std::string, Range> dims;
  /// --freeze: the values of inputs that become constants, by name.
  std::map<std::string, Tensor> frozen;
  /// --signature: which of a TFLite model's signatures to compile. Empty means its first.
  std::string signature;
  /// --round-once: a TFLite model's fully connected layers round as LiteRT 2 does, not as TFLite
  /// Micro.
  bool roundOnce = false;
  /// --weights: 8 or 4, to round a language model's float weights to; 0 leaves them as they are.
  int64_t weightBits = 0;
  /// --input: by the input's name, which may be empty if the model has one picture.
  std::map<std::string, Camera> cameras;
  /// --state: each is OUT=IN. Both names may hold '=', so only the model can say where it splits.
  std::vector<std::string> states;
  /// --inputs and --outputs: where to cut the graph. Each is a name, or several between commas.
  std::vector<std::string> cutInputs, cutOutputs;
  /// --custom: by the operator's name.
  std::map<std::string, Function> functions;
};

/// A model cannot be compiled until the values of some of its inputs are known.
class NeedsValues : public Error {
public:
  NeedsValues(const std::string& message, const std::string& hint, std::vector<std::string> inputs)
      : Error(ErrorKind::NeedsValues, message, hint), inputs(std::move(inputs)) {}

  std::vector<std::string> inputs;
};

} // namespace wherry
