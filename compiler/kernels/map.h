#pragma once

#include "compiler/kernels/epilogue.h"

namespace wherry {

/// Runs of `axes`, given outermost first, that every one of `views` can walk as one axis.
std::vector<Axes> mergeAxes(const Axes& axes, ArrayRef<View> views);

/// Visits all of `out` a vector at a time, in the order that suits its views, on several threads.
/// A `body` that only loads and stores them can take a wide unit's vectors.
void forEachVector(Kernel& k, const Epilogue& out,
                   function_ref<void(const Epilogue& at, int64_t axis, Lanes lanes)> body,
                   bool mayBeWide = false);

} // namespace wherry
