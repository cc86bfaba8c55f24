// The options of every call that may read pictures.
#pragma once

#include "base/options/option.h"
#include "io/picture.h"

namespace wherry::session {

Options optionsOf(PictureOptions& pictures);

/// Refuses them all, where `cause` says why there is no picture.
void refusePictureOptions(const Given& given, std::string_view cause, const std::string& hint);

} // namespace wherry::session
