// What the driver on the CPU and our library on the DSP say to each other. One handle serves one
// instance. The two sides differ in the width of a pointer, so no message holds one.
//
//   method   input buffers          output buffers
//   Load     LoadRequest, module    Reply
//   Plan     CallRequest            Reply
//   Run      CallRequest, inputs    Reply, outputs
//   Fetch    a source's number      its first bytes
//
// An inference is one Run. Fetch serves only outputs whose sizes depend on data, and observers.
#pragma once

#include "runtime/drivers/fastrpc/remote.h"

#define WHERRY_DSP_LIBRARY "libwherry_hexagon_skel.so"
#define WHERRY_DSP_ENTRY "wherry_hexagon_skel_handle_invoke"

namespace wherry::fastrpc {

constexpr uint32_t kProtocolVersion = 1;

constexpr uint32_t kLoad = scalars(2, 2, 1), kPlan = scalars(3, 1, 1), kRun = scalars(4, 2, 2),
                   kFetch = scalars(5, 1, 1);

/// An HVX vector, and a line of the DSP's cache.
constexpr uint32_t kTensorAlign = 128;

/// How many tensors a module has, and how many dimensions they have together.
struct Signature {
  uint32_t inputs, outputs, inputDims, outputDims;
};

struct LoadRequest {
  uint32_t version;
  /// The most that may be used. The DSP uses no more than it has vector units.
  uint32_t threads;
  /// Equal for the instances of one module, which then share its weights.
  uint64_t moduleKey;
  uint64_t stackBytes;
  Signature signature;
};

enum class Command : uint32_t {
  Start,
  /// Returns with kAfterLayer after each layer, and then waits for one of the next two.
  StartObserved,
  Continue,
  Stop,
};

/// Is followed by int64_t[inputDims], and by a uint32_t for each input and then each output: its
/// offset in the buffer of its kind.
struct alignas(8) CallRequest {
  Command command;

  static size_t bytes(const Signature& s) {
    return sizeof(CallRequest) + 8 * size_t{s.inputDims} + 4 * (size_t{s.inputs} + s.outputs);
  }
  int64_t* dims() { return reinterpret_cast<int64_t*>(this + 1); }
  uint32_t* offsets(const Signature& s) {
    return reinterpret_cast<uint32_t*>(dims() + s.inputDims);
  }
};

/// The offset of an output that the module leaves in its arena.
constexpr uint32_t kInArena = UINT32_MAX;
/// For Fetch, beside the outputs' numbers: the result of the layer that has just run.
constexpr uint32_t kLayerResult = UINT32_MAX;

/// The values of Reply::status beyond abi.h's WHERRY_CALL_*.
enum Outcome : int32_t {
  kAfterLayer = -1,
  kOutOfMemory = -2,
  kCannotLoad = -3,
  kOtherVersion = -4,
};

/// After Plan and Run, it is followed by int64_t[outputDims].
struct alignas(8) Reply {
  int32_t status;
  uint32_t layer;
  /// Of the layer's result, or of the memory that there was no room for.
  uint32_t size;
  char cause[500];

  static size_t bytes(const Signature& s) { return sizeof(Reply) + 8 * size_t{s.outputDims}; }
  int64_t* dims() { return reinterpret_cast<int64_t*>(this + 1); }
};

static_assert(sizeof(LoadRequest) == 40 && sizeof(CallRequest) == 8 && sizeof(Reply) == 512);

} // namespace wherry::fastrpc
