// The value of one state, and how it passes from run to run. The runtime and the firmware server
// both keep state with this, so it needs no operating system.
//
// A run writes the next value into a second block, and the two then change places; or it works in
// place, and itself sees to it that a failure changes nothing (compiler/memory/state.h). So a run
// copies nothing. A block that is too small doubles.
#pragma once

#include <wherry/abi.h>

namespace wherry::runtime {

struct Block {
  /// The CPU's view.
  char* data;
  size_t capacity;
  /// The device's buffer, if it is on one.
  void* buffer;
};

/// Where states are. Whatever returns false has said why, in its own way.
class StateMemory {
public:
  /// Of `block.capacity` bytes.
  virtual bool allocate(Block& block) = 0;
  virtual void release(const Block& block) = 0;
  /// Whether a method can read the caller's memory as well as a block.
  virtual bool isCallers() const { return true; }
  /// Makes the device's first bytes equal the CPU's, or the other way.
  virtual bool transfer(const Block&, size_t /*bytes*/, bool /*toDevice*/) { return true; }
};

class State {
public:
  /// Starts as zeros, and is told of each method in turn. `use` lies in `manifest`, which lasts.
  void open(const wherry_manifest_state& use, const wherry_manifest& manifest, size_t elementBytes);
  void close(StateMemory& memory);

  void reset() { set_ = false; }
  /// Before its first run, a size that the inputs will decide is -1.
  void shape(int64_t* dims) const;

  /// `data` is dense and row-major. Only a state whose sizes are all known can be saved.
  bool save(StateMemory& memory, void* data);
  bool restore(StateMemory& memory, const void* data, const int64_t* dims);

  bool grows() const { return axis_ >= 0; }
  /// Of one that grows, its rows, and how to keep no more than that.
  uint64_t length() const;
  bool rewind(StateMemory& memory, int64_t length);

  // ---- One run of a method, whose own wherry_manifest_state is `use`.

  /// The sizes of the method's input, given those of all its others.
  void shapeInput(const wherry_manifest_state& use, const int64_t* inputDims, int64_t* dims) const;

  /// Once the run is planned, makes room for it. The sizes last until commit(), and are null for an
  /// end that the method lacks. `lent` is null, or a dense tensor to read in the state's place.
  bool prepare(StateMemory& memory, const wherry_manifest_state& use, const int64_t* inputDims,
               const int64_t* outputDims, const void* lent);
  /// Null for an output whose sizes depend on data.
  void* input() const { return input_; }
  void* output() const { return output_; }

  /// Just before the run, writes a lent or a first value.
  bool fill(StateMemory& memory);
  /// After it has succeeded, copies the output if the method has left that elsewhere.
  bool collect(StateMemory& memory, const void* output);
  /// After every state has been collected.
  void commit();

private:
  /// A dense tensor is `outer` runs of `rows` rows.
  struct Rows {
    size_t outer, rows, rowBytes;
    /// SIZE_MAX if a size is negative, or the whole cannot be addressed.
    size_t bytes;
  };

  Rows rowsOf(const int64_t* dims) const;
  bool reserve(StateMemory& memory, Block& block, size_t bytes, size_t kept = 0);
  bool write(StateMemory& memory, const Block& block, const void* dense, const int64_t* dims) const;
  void advance(const int64_t* dims);

  size_t rank_, elementBytes_, firstBytes_;
  int32_t axis_;
  bool byRows_;
  /// It has a value of its own, and not the first.
  bool set_;
  const char* first_;
  const int32_t* firstDims_; ///< Those of its first reader.
  int64_t dims_[WHERRY_MAX_RANK];
  Block held_, next_, copyOfLent_;

  const int64_t *inputDims_, *outputDims_;
  const void* lent_;
  /// Null if the method reads `lent_` itself.
  Block* read_;
  void *input_, *output_;
};

inline const wherry_manifest_state* statesOf(const wherry_manifest& manifest) {
  return reinterpret_cast<const wherry_manifest_state*>(reinterpret_cast<const char*>(&manifest) +
                                                        manifest.states);
}

/// A state that a method replaces while it adds rows to another, or null. Rewinding all that grows
/// would leave that one out of step.
const wherry_manifest_state* replacedBesideGrowth(const wherry_manifest& manifest);

} // namespace wherry::runtime
