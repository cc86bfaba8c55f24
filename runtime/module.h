// One method of a loaded module. It and the tables that it points to are one allocation.
//
// A variant is a list of these, which its first method stands for. A file loads as a chain of
// variants: those for a GPU or a DSP, and last the best one for this CPU. An instance takes the
// first whose device it can open.
#pragma once

#include "runtime/format/image.h"
#include "runtime/state.h"

namespace wherry::fastrpc {
struct Program;
}

struct wherry_module {
  size_t allocatedBytes;
  /// The module's, for messages.
  const char* name;
  const char* target;

  /// A checked copy, with all that its offsets point to.
  const wherry_manifest* manifest;

  /// The inputs, the outputs and then the states. Their shapes follow one another in `dims`.
  wherry_tensor_info* tensors;
  int64_t* dims;
  /// Of the inputs and the outputs.
  size_t dimCount;

  wherry::runtime::Entries entries;
  /// In place of those, if the variant runs on this device's DSP.
  wherry::fastrpc::Program* dsp;

  /// The variant's methods, and this one's place among them.
  wherry_module *first, *next;
  size_t number;

  // The rest counts only in a first method.
  uint32_t references;
  /// Of the file, to tell it from others.
  uint64_t checksum;
  /// Variants share one image, which the last of them in the chain owns.
  wherry::runtime::Image image;
  /// In the image, or in the DSP's copy of the file. A variant that is a whole module has none.
  wherry::runtime::Bytes attachments;
  /// The next in the chain, of which this holds a reference.
  wherry_module* fallback;
  /// Why a variant for a DSP is not in the chain before this, or empty.
  char passedOver[512];

  const char* text(uint32_t offset) const {
    return reinterpret_cast<const char*>(manifest) + offset;
  }
  size_t inputCount() const { return manifest->input_count; }
  size_t outputCount() const { return manifest->output_count; }
  size_t tensorCount() const { return inputCount() + outputCount(); }
  /// Where a tensor's sizes start in a table that is laid out like `dims`.
  size_t firstDim(size_t tensor) const {
    return tensor < tensorCount() ? tensors[tensor].shape - dims : dimCount;
  }

  size_t stateCount() const { return manifest->state_count; }
  const wherry_manifest_state& state(size_t index) const {
    return wherry::runtime::statesOf(*manifest)[index];
  }
  const wherry_tensor_info& stateInfo(size_t index) const { return tensors[tensorCount() + index]; }
};
