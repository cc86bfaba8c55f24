// Any bytes are either refused, or arrays whose elements can all be read.
#include "base/error.h"
#include "io/npy.h"

using namespace wherry;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    for (const NamedTensor& member : decodeNpz({data, size}))
      member.value.toDoubles();
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
