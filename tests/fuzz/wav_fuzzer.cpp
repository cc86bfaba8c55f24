// Any bytes are either refused, or finite samples whose number is in proportion to the file.
#include "base/error.h"
#include "io/wav.h"

#include <algorithm>
#include <cmath>

using namespace wherry;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  std::vector<float> sound;
  try {
    sound = decodeWav({data, size}, 16'000);
  } catch (const Error&) {
    return 0;
  }
  // The densest encodings have 5 samples to a byte, and each may become 4. A last block is filled.
  if (sound.size() > 20 * size + (1 << 20) ||
      !std::ranges::all_of(sound, [](float sample) { return std::isfinite(sample); }))
    std::abort();
  return 0;
}
