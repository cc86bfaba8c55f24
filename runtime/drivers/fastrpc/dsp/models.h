// The modules that this process has on the DSP. Instances of one module share its one copy.
#pragma once

#include "runtime/drivers/fastrpc/protocol.h"
#include "runtime/text.h"

#include <wherry/abi.h>

namespace wherry::dsp {

struct Entries {
  wherry_entry plan, run;
  /// Only a method that scatters into a state has it.
  wherry_entry undo;
};

struct Model {
  uint64_t key;
  void* library;
  uint32_t users;
  Model* next;
};

/// FastRPC runs each of the CPU's threads' calls on a thread of its own. A Lock holds this while
/// models are acquired or released, and while threads are started.
inline uint32_t loading;

/// Null, with the reason in `cause`, if the DSP's loader refuses it.
Model* acquireModel(uint64_t key, const fastrpc::Argument& bytes, runtime::Text& cause);
void releaseModel(Model* model);

/// Those of one method. Each is null if it is missing.
Entries findEntries(const Model& model, const char* suffix);

} // namespace wherry::dsp
