// Bilinear resizing with antialiasing, as Pillow and torchvision do it, and so as most models were
// trained. stb_image_resize is not used: with this filter it aborts on some ordinary sizes.
#pragma once

#include "base/tensor.h"

namespace wherry {

/// One side of the result, and the centred fraction of the picture's side that it shows.
struct ResampledSide {
  int64_t pixels;
  double window;
};

/// Both the picture and the result are uint16, as [height, width, channels].
Tensor resample(const Tensor& picture, ResampledSide rows, ResampledSide columns);

} // namespace wherry
