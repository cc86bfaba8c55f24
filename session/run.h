// `run`: one call of a model or a module, on any device.
#pragma once

#include "session/job.h"

namespace wherry::session {

/// The outputs, in the model's order.
std::vector<NamedTensor> run(const JobRequest& request);

} // namespace wherry::session
