// A loaded module. It and the tables that it points to are one allocation.
#pragma once

#include "runtime/image.h"

namespace wherry::fastrpc {
struct Program;
}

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

  wherry::runtime::Image image;
  /// In place of the image, if the module runs on this device's DSP.
  wherry::fastrpc::Program* dsp;

  size_t inputCount() const { return manifest->input_count; }
  size_t outputCount() const { return manifest->output_count; }
  size_t tensorCount() const { return inputCount() + outputCount(); }
};
