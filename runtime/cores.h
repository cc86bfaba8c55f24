// Which cores a run should use. A phone's little cores are so slow that a layer would wait longer
// for their share than the big ones take to do it.
#pragma once

#include <stdint.h>

namespace wherry::runtime {

/// Those of `allowed` that are not little, going by what Linux says in `folder`. It is 0 if none
/// is little, if fewer than two would be left, or if Linux does not say.
uint64_t bigCores(uint64_t allowed, const char* folder = "/sys/devices/system/cpu");

inline uint32_t countCores(uint64_t cores) {
  uint32_t count = 0;
  for (; cores; cores &= cores - 1)
    ++count;
  return count;
}

} // namespace wherry::runtime
