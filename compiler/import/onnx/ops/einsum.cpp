#include "compiler/import/common/einsum.h"

#include "compiler/import/onnx/operators.h"

namespace wherry::onnx_import {

Operators einsumOperators() {
  return {{"Einsum",
           [](Node& node) { return einsum(node.text("equation"), node, node.inputCount()); }}};
}

} // namespace wherry::onnx_import
