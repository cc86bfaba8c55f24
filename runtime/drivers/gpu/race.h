// WHERRY_GPU_IF_FASTER: an instance times its GPU variant and its CPU variant, and keeps the
// faster.
//
// The race is run when the instance is first prepared. By then it has real inputs, with their
// shapes, and it has not yet given out an address or advanced a state. So it can change its variant
// in place, and the caller's handles stay good. A trial is a run whose states are not committed.
#pragma once

#include "runtime/instance.h"

namespace wherry::runtime::gpu {

/// Where the result is kept between processes, as DiskCache takes it.
struct RaceRecord {
  const char* folder;
  uint64_t key;
};

/// Follows the result of an earlier race, or else gives the new instance its rival.
void planRace(wherry_instance& first, RaceRecord record);

/// Times `method` on both, decides for all methods, and prepares it.
wherry_status runRace(wherry_instance& method, RaceRecord record, Report& report);

} // namespace wherry::runtime::gpu
