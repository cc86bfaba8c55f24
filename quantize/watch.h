// Which tensors a model is judged by.
#pragma once

#include "quantize/plan.h"
#include "quantize/reference.h"

namespace wherry::quantize {

/// The model's outputs, and then what goes into any step of theirs that sorts or selects.
std::vector<Watched> findWatched(const Draft& draft, const Plan& plan, const Types& types);

} // namespace wherry::quantize
