// What a user can ask of the compiler, apart from the target. Tools fill it in, and the compiler's
// process receives it.
#pragma once

#include "base/choice.h"
#include "base/error.h"
#include "base/file.h"
#include "base/size.h"

#include <map>
#include <string>

namespace wherry {

/// What `compile` writes, which the output's extension picks.
enum class Form { Module, Archive, Object, Firmware, Assembly, LlvmIr, Mlir };

struct CompileOptions {
  /// --shape: the sizes of inputs, by name.
  std::map<std::string, Dims> shapes;
  /// --dim: the value of a symbolic dimension, or its bounds, by name.
  std::map<std::string, Range> dims;
  /// --name: what starts the symbols of an archive or object. Empty means the output's stem.
  std::string name;
  /// --dump-ir: a folder for the IR after each stage, or empty.
  Path dumpFolder;
  /// --freeze: the values of inputs that become constants, by name.
  std::map<std::string, Tensor> frozen;
  /// --signature: which of a TFLite model's signatures to compile. Empty means its first.
  std::string signature;
  /// --max-arena: the most bytes that the arena may have.
  std::optional<int64_t> maxArena;
  /// --precision f16: float32 work may be done in float16, where the target can.
  bool halfPrecision = false;
  /// --round-once: a TFLite model's fully connected layers round as LiteRT 2 does, not as TFLite
  /// Micro.
  bool roundOnce = false;
  /// --tuning: the records for the target. With any value, each layer tells what it chose among.
  std::optional<Tuning> tuning;
};

/// A model cannot be compiled until the values of some of its inputs are known.
class NeedsValues : public Error {
public:
  NeedsValues(const std::string& message, const std::string& hint, std::vector<std::string> inputs)
      : Error(message, hint), inputs(std::move(inputs)) {}

  std::vector<std::string> inputs;
};

} // namespace wherry
