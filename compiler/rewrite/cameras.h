// --input: the model takes a camera's bytes, and converts them itself.
#pragma once

#include "base/module/module_info.h"
#include "base/options/import.h"
#include "compiler/graph/ops.h"

namespace wherry {

/// `inputs`, with a frame in place of each that has a camera.
std::vector<TensorInfo> withCameras(std::vector<TensorInfo> inputs, const ImportOptions& options);

/// Likewise for a graph whose quantisation has not been lowered yet.
void addCameras(Graph graph, const ImportOptions& options);

} // namespace wherry
