// The tiny model with which `doctor` tries a device: y = x × weights, on small whole numbers, so
// that every CPU must give exactly the same answer.
#pragma once

#include "base/tensor.h"

#include <string>

namespace wherry {

struct ProbeModel {
  std::string onnx;
  Tensor input;
  Tensor expected;
};

ProbeModel makeProbeModel();

} // namespace wherry
