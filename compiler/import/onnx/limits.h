// A model past the limits on its size is refused at once, before any node is imported.
#pragma once

#include <string_view>

namespace onnx {
class ModelProto;
}

namespace wherry::onnx_import {

/// False if the file is damaged. Throws if the model, with its functions inlined, is too large.
bool parseWithinLimits(std::string_view file, onnx::ModelProto& model);

} // namespace wherry::onnx_import
