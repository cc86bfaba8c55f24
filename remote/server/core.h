// The device's side of the protocol, the same on a phone and on a microcontroller. It checks
// requests, owns the client's handles and times runs; a Machine does the rest.
#pragma once

#include "remote/server/wire.h"

namespace wherry::server {

using remote::Cause;

/// Why a request failed, in text that lasts until the Machine's next call. Empty means success.
struct Failure {
  const char* message = nullptr;
  const char* hint = nullptr;
  Cause cause = Cause::Device;
  explicit operator bool() const { return message != nullptr; }
};

constexpr Failure kOutOfMemory = {"the device has too little free memory",
                                  "free some tensors, or use a smaller model or input"};
constexpr Failure kNoMethod = {"the module has no such method", nullptr, Cause::Input};
constexpr Failure kUnknownRequest = {"the device does not know this request"};

struct Description {
  uint32_t capabilities;
  const char *target, *arch, *abi, *features;
  uint32_t cores;
  uint64_t memoryBytes;
};

/// A dense tensor.
struct View {
  uint32_t type; ///< As abi.h numbers it.
  uint32_t rank;
  int64_t* dims;
  void* data;
  size_t bytes;
  uint32_t handle; ///< 0 unless the client allocated it, or kInState.
};

/// 0 for a type that abi.h does not have.
size_t elementBytes(uint32_t type);

/// The bytes in such a tensor. False if the type is unknown, or a size negative or too large.
bool measure(View& view);

/// What a request asks to have run.
struct Call {
  void* model;
  uint32_t method;
  bool keepsState;
  uint32_t threads; ///< 0 leaves it to prepare(), which says how many it took.
  uint64_t cores;   ///< A mask, or 0 for all.
  uint32_t inputCount;
  View* inputs;
  /// Either the client's tensors, or none, and then prepare() counts the model's own.
  uint32_t outputCount;
  View* outputs;
  uint32_t layerCount; ///< Set by prepare().
  /// As the client gave the outputs, even if no tensor is among them.
  uint32_t listedCount;
  View* listed;
  bool timed;

  /// Whether an output goes back in the answer.
  bool sends(uint32_t output) const {
    return !timed && !outputs && (output >= listedCount || !listed[output].handle);
  }

  int32_t (*afterLayer)(void* context, size_t layer, const void* data, size_t bytes);
  void* context;
  /// Where afterLayer adds up each layer's time. A machine that has a better clock may do so
  /// itself.
  uint64_t* layerTimes;
};

class Machine {
public:
  virtual Description describe() = 0;
  /// 0 if there is no clock.
  virtual uint64_t nanoseconds() = 0;
  /// The CPU's own count, or 0. It may go round at 32 bits.
  virtual uint64_t cycles() { return 0; }
  /// The end of what has been logged, or null.
  virtual const char* log() { return nullptr; }

  /// Aligned for an array of any type that fills it, or null. `bytes` may be 0.
  virtual void* allocate(size_t bytes) = 0;
  virtual void release(void* memory, size_t bytes) = 0;

  /// Leaves `model` null if it has none with that hash.
  virtual Failure find(const uint8_t* hash, void*& model) = 0;
  /// The rest of `message` is the module, or the path of one.
  virtual Failure load(const uint8_t* hash, Reader& message, void*& model) = 0;
  virtual Failure loadPath(Reader& message, void*& model) = 0;
  virtual void unload(void* model) = 0;

  /// Says which of its model's variants such a call runs, and why not a better one.
  virtual Failure choose(Call&, const char*& /*target*/, const char*& /*why*/) {
    return kUnknownRequest;
  }

  /// Checks the call against its model, and reserves what it needs until conclude().
  virtual Failure prepare(Call& call) = 0;
  /// If `stackBytes` is not null, it measures the stack where it can.
  virtual Failure run(const Call& call, size_t* stackBytes) = 0;
  virtual View output(const Call& call, uint32_t index) = 0;
  virtual void conclude() {}

  // The model's states, as in runtime.h. Only the model, threads and cores of the call count.

  /// Gives the type, the rank and the sizes, for which there is room.
  virtual Failure stateShape(Call&, uint32_t /*state*/, View&) { return kUnknownRequest; }
  /// Into a tensor of that shape.
  virtual Failure saveState(Call&, uint32_t /*state*/, const View&) { return kUnknownRequest; }
  virtual Failure restoreState(Call&, uint32_t /*state*/, const View*) { return kUnknownRequest; }
  virtual Failure rewind(Call&, uint32_t /*state*/, uint32_t /*length*/) { return kUnknownRequest; }

  /// Answers a request that only some machines know.
  virtual Failure answer(Reader&, Channel&) { return kUnknownRequest; }
};

/// Answers one client until it goes or stops making sense, then frees all that it left.
void serve(Channel& channel, Machine& machine);

} // namespace wherry::server
