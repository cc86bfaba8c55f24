// Layers that run on a GPU. The entry points stay native code, and ask the runtime for each launch
// through wherry_gpu_services. The GPU's copy of a tensor is the one that counts, so code on the
// CPU fetches what it reads and publishes what it writes.
#pragma once

#include "compiler/kernels/kernel.h"

#include <variant>

namespace wherry {

/// The memory that a tensor's elements lie in. A negative stride puts some before the first.
struct Extent {
  Size before; ///< In elements.
  Size bytes;
};
Extent extentOf(Value value);

struct Span {
  /// Without one, it is the word in which a kernel reports a bad index.
  std::optional<Address> address;
  Size bytes;
};
Span spanOf(Value value, WeightPool& weights);

/// What WHERRY_GPU_LAUNCH takes.
struct Launch {
  std::string schedule;
  int64_t kernel = 0;
  Size groups, work;
  std::vector<Span> operands;
  Shape sizes;
  /// Inputs that make this negative are refused.
  Size spareRounds;
  std::vector<Choice> choices;
  /// If the layer takes several launches, the others, and the memory in which they pass results on.
  /// That is the buffer after the arena's last or, if it needs a pocket, the next.
  std::vector<Launch> later;
  Size scratchBytes;
};

class Offload {
public:
  virtual ~Offload() = default;

  virtual const char* device() const = 0;
  /// How to run a layer, or a few words on why it has to stay on the CPU.
  virtual std::variant<Launch, std::string> launch(graph::LayerOp layer, int64_t number,
                                                   WeightPool& weights, const Choices& choices) = 0;
  /// The bytes of the wherry_gpu_program.
  virtual std::string program(const ModuleInfo& info) const = 0;
};

class EntryFunction;

/// Each is nothing in a module that has no GPU, and returns from the function if it fails.
void emitProgramAddress(EntryFunction& k);
void emitLaunch(EntryFunction& k, const Launch& launch, int64_t layer, const std::string& name);
void emitFetch(EntryFunction& k, Value value);
void emitFetch(EntryFunction& k, const Pointer& start, Index bytes);
void emitPublish(EntryFunction& k, const Pointer& start, Index bytes, int64_t layer = -1);

} // namespace wherry
