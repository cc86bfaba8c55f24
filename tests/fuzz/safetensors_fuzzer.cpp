// Any bytes are either refused with an Error, or are tensors whose elements can all be read.
#include "base/error.h"
#include "compiler/import/pretrained/checkpoint.h"
#include "io/safetensors.h"

using namespace wherry;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    StoredTensors tensors = parseSafetensors({data, size});
    Checkpoint weights(tensors, {});
    for (const auto& [name, tensor] : tensors)
      weights.floats(name, tensor.dims);
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
