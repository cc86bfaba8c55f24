// What `inspect` can still tell of a model that is refused.
#pragma once

#include "driver/outline.h"
#include "session/compile.h"

namespace wherry::session {

/// After `inspect` has thrown `error`. Nothing if an option is to blame, and not the model.
std::optional<Outline> outlineOfRefused(const InspectRequest& request, const Error& error);

} // namespace wherry::session
