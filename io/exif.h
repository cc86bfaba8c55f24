// Cameras store a photo as the sensor saw it, and note in its Exif data how to turn it upright.
#pragma once

#include "base/tensor.h"

#include <string_view>

namespace wherry {

/// `pixels`, which are [height, width, channels] and came from `file`, as a viewer would show them.
Tensor turnUpright(const Tensor& pixels, std::string_view file);

} // namespace wherry
