// What the driver on the CPU and our library on the DSP say to each other. One handle serves the
// process, and each instance has a session, whose number starts every request after Load. The two
// sides differ in the width of a pointer, so no message holds one.
//
//   method   input buffers          output buffers
//   Load     LoadRequest, module    Reply
//   Plan     CallRequest            Reply
//   Run      CallRequest, inputs    Reply, outputs
//   Fetch    FetchRequest           Reply, the pieces
//   State    StateRequest, bytes    Reply, bytes
//   Unload   the session, or 0      Reply
//
// An inference is one Run. Fetch serves only outputs whose sizes depend on data, and observers.
// A state stays in the DSP's own memory, which State allocates, and fills or reads on demand.
//
// A buffer in shared memory always starts at the start of its block, since Linux's driver gave the
// DSP a wrong address for any other from 2019 until 2025.
#pragma once

#include "runtime/drivers/fastrpc/remote.h"

#define WHERRY_DSP_LIBRARY "libwherry_hexagon_skel.so"
#define WHERRY_DSP_ENTRY "wherry_hexagon_skel_handle_invoke"

namespace wherry::fastrpc {

constexpr uint32_t kProtocolVersion = 3;

constexpr uint32_t kLoad = scalars(2, 2, 1), kPlan = scalars(3, 1, 1), kRun = scalars(4, 2, 2),
                   kFetch = scalars(5, 1, 2), kUnload = scalars(6, 1, 1), kState = scalars(7, 2, 2);

/// An HVX vector, and a line of the DSP's cache.
constexpr uint32_t kTensorAlign = 128;

/// How many tensors a module has, and how many dimensions they have together.
struct Signature {
  uint32_t inputs, outputs, inputDims, outputDims;
};

struct LoadRequest {
  uint32_t version;
  /// The most that may be used, or 0 for no limit. The DSP uses no more than it has vector units.
  uint32_t threads;
  /// Equal for the instances of one module, which then share its weights.
  uint64_t moduleKey;
  uint64_t stackBytes;
  Signature signature;
  /// What follows the names of the method's entry points.
  char suffix[8];
};

enum class Command : uint32_t {
  Start,
  /// Returns with kAfterLayer after each layer, and then waits for one of the next two.
  StartObserved,
  Continue,
  Stop,
};

/// Is followed by int64_t[inputDims], and by a uint32_t for each input and then each output: its
/// offset in the buffer of its kind, or for a state its address plus kOnDsp.
struct alignas(8) CallRequest {
  uint32_t session;
  Command command;

  static size_t bytes(const Signature& s) {
    return sizeof(CallRequest) + 8 * size_t{s.inputDims} + 4 * (size_t{s.inputs} + s.outputs);
  }
  int64_t* dims() { return reinterpret_cast<int64_t*>(this + 1); }
  uint32_t* offsets(const Signature& s) {
    return reinterpret_cast<uint32_t*>(dims() + s.inputDims);
  }
};

/// No tensor has an odd offset.
constexpr uint32_t kOnDsp = 1;
/// The offset of an output that the module leaves in its arena.
constexpr uint32_t kInArena = UINT32_MAX;
/// For Fetch, beside the outputs' numbers: the result of the layer that has just run.
constexpr uint32_t kLayerResult = UINT32_MAX;

/// The first bytes of an output, or of kLayerResult.
struct Piece {
  uint32_t source, bytes;

  /// How far on the next piece lies. Even an empty one has an address of its own.
  uint64_t stride() const { return (uint64_t{bytes} + kTensorAlign) & -uint64_t{kTensorAlign}; }
};

/// Is followed by `count` pieces.
struct FetchRequest {
  uint32_t session, count;

  static size_t bytes(size_t count) { return sizeof(FetchRequest) + count * sizeof(Piece); }
  Piece* pieces() { return reinterpret_cast<Piece*>(this + 1); }
};

/// Copies the call's second input buffer to the start of a block, or that to its second output.
struct StateRequest {
  /// 0 asks for a new block.
  uint32_t address;
  /// Of the block. 0 frees it.
  uint32_t bytes;
};

/// The values of Reply::status beyond abi.h's WHERRY_CALL_*.
enum Outcome : int32_t {
  kAfterLayer = -1,
  kOutOfMemory = -2,
  kCannotLoad = -3,
  kOtherVersion = -4,
  kNoVectorUnit = -5,
  kNoAnswer = -6, ///< Never sent.
};

/// Reply::voteFailure on a DSP whose system has no call for voting.
constexpr int32_t kNoVote = INT32_MIN;

/// After Plan and Run, it is followed by int64_t[outputDims].
struct alignas(8) Reply {
  int32_t status;
  uint32_t layer;
  /// Of the layer's result, or of the memory that there was no room for.
  uint32_t size;
  /// After Load, the session, and after State, the block.
  uint32_t address;
  /// After Load and Run: why the clocks were not raised, or 0.
  int32_t voteFailure;
  char cause[492];

  static size_t bytes(const Signature& s) { return sizeof(Reply) + 8 * size_t{s.outputDims}; }
  int64_t* dims() { return reinterpret_cast<int64_t*>(this + 1); }
};

static_assert(sizeof(LoadRequest) == 48 && sizeof(CallRequest) == 8 && sizeof(Reply) == 512);

} // namespace wherry::fastrpc
