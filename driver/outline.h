#pragma once

#include "base/module/outline.h"
#include "base/os/file.h"

namespace wherry::driver {

/// What an ONNX or TFLite file declares. Nothing for any other file, or for a damaged one.
std::optional<Outline> outline(const Path& model, const std::string& signature);

} // namespace wherry::driver
