// A loaded module. It and the tables that it points to are one allocation.
//
// A file with variants loads as a chain of these: those for a GPU or a DSP, and last the best one
// for this CPU. An instance takes the first whose device it can open.
#pragma once

#include "runtime/image.h"

namespace wherry::fastrpc {
struct Program;
}

namespace wherry::runtime {

/// A checked wherry_manifest_state.
struct StateInfo {
  wherry_manifest_state ends;
  /// Empty for zeros.
  Bytes first;
};

} // namespace wherry::runtime

struct wherry_module {
  size_t allocatedBytes;
  uint32_t references;
  const char* name;
  const char* target;

  /// A checked copy of the whole note: all its offsets lie inside.
  const wherry_manifest* manifest;
  size_t manifestBytes;

  /// The inputs, then the outputs. Their shapes follow one another in `dims`.
  wherry_tensor_info* tensors;
  int64_t* dims;
  size_t dimCount;

  wherry::runtime::StateInfo* states;
  size_t stateCount;
  const char** functions;
  size_t functionCount;

  /// Variants share one image, which the last of them in the chain owns.
  wherry::runtime::Image image;
  wherry::runtime::Entries entries;
  /// In place of those, if the module runs on this device's DSP.
  wherry::fastrpc::Program* dsp;

  /// The next in the chain, of which this holds a reference.
  wherry_module* fallback;
  /// Why a variant for a DSP is not in the chain before this, or empty.
  char passedOver[512];

  size_t inputCount() const { return manifest->input_count; }
  size_t outputCount() const { return manifest->output_count; }
  size_t tensorCount() const { return inputCount() + outputCount(); }
  /// Where a tensor's sizes start in a table that is laid out like `dims`.
  size_t firstDim(size_t tensor) const {
    return tensor < tensorCount() ? tensors[tensor].shape - dims : dimCount;
  }
};
