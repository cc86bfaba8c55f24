// A PNG or JPEG picture as a model's input.
#pragma once

#include "base/module/module_info.h"

namespace wherry {

/// How a picture gets to the input's height and width.
enum class Resize {
  Crop,    ///< Scale it to cover them, and keep the middle.
  Stretch, ///< Scale each side on its own.
  Pad,     ///< Scale it to fit within them, and centre it on black.
  None,    ///< Refuse any other size.
};

struct PictureOptions {
  /// A float input gets (pixel / white - mean) / deviation. Each is empty, one value for all
  /// channels, or one for each in the model's order.
  std::vector<double> mean, deviation;
  Resize resize = Resize::Crop;
  /// With Crop, the part of the largest possible window's height and width that is kept.
  double cropFraction = 1;
  bool bgr = false;

  bool operator==(const PictureOptions&) const = default;
};

bool isPicture(std::string_view file);

/// `input` has one channel or three, before or after its height and width. Where those are symbolic
/// the picture keeps its own. Errors give the cause, and name no file.
Tensor decodePicture(std::string_view file, const TensorInfo& input, const PictureOptions& options);

} // namespace wherry
