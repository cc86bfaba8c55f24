// The limits on a model's size. They are checked before any node is imported, so that a model past
// them is refused at once.
#pragma once

#include <string_view>

namespace onnx {
class ModelProto;
}

namespace wherry::onnx_import {

/// A function's nodes count once for each call.
constexpr int kMaxNodes = 1 << 20;
/// Of subgraphs and calls together. protobuf parses subgraphs hardly any deeper.
constexpr int kMaxNesting = 30;

/// Checks the nodes and subgraphs in a file, without parsing it. Damage is left to the parser.
void checkEncodedSize(std::string_view file);

/// Checks what the model would be with its functions inlined.
void checkInlinedSize(const onnx::ModelProto& model);

} // namespace wherry::onnx_import
