// Any bytes are either refused, or an array that survives being written and read again.
#include "base/error.h"
#include "io/npy.h"

#include <algorithm>

using namespace wherry;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  Tensor read;
  try {
    read = decodeNpy({data, size});
  } catch (const Error&) {
    return 0;
  }
  Tensor again = decodeNpy(encodeNpy(read));
  if (again.type() != read.type() || again.dims() != read.dims() ||
      !std::ranges::equal(again.bytes(), read.bytes()))
    std::abort();
  return 0;
}
