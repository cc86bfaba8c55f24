// Runs the search of `wherry tune` on one device or many.
#pragma once

#include "tools/job.h"
#include "tune/search.h"

namespace wherry {

/// Goes on from the records in `file`, adds to them for `budget` seconds, and prints what it found.
void tuneModel(const JobFlags& flags, const Path& file, double budget, tune::Shard shard,
               bool json);

} // namespace wherry
