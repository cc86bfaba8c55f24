// Parsing an ONNX file in bounded memory.
#pragma once

#include <string_view>

namespace onnx {
class ModelProto;
}

namespace wherry {

constexpr int kMaxParsedNodes = 1 << 20;

/// Stops soon after the main graph has more nodes than that.
bool parseModel(std::string_view file, onnx::ModelProto& model);

} // namespace wherry
