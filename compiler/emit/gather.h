// Loads whose lanes each have an address of their own.
#pragma once

#include "compiler/emit/emitter.h"

namespace wherry {

/// The elements that lie `offsets` from `base`, which are of a type that is computed as it is
/// stored. Every lane is read. It is one instruction where the CPU has one.
Vector gatherLanes(const Pointer& base, Vector offsets);

Condition anyLane(Vector bools);

} // namespace wherry
