// More families of operators, and what several of them share.
#pragma once

#include "compiler/import/onnx/operators.h"

namespace wherry::onnx_import {

constexpr const char* kMachineLearning = "ai.onnx.ml";

Operators expertOperators();
Operators featureOperators();
Operators marginOperators();
Operators randomOperators();
Operators retiredOperators();
Operators treeOperators();

/// What the operator `name` gives for `inputs` and the node's attributes.
inline Values asOperator(Node& node, const char* domain, const char* name, const Values& inputs,
                         int64_t opset) {
  node.reinterpret(inputs, opset);
  return findOperator(domain, name)->import(node).values;
}

/// The first `count` numbers of `bits` in each row of `packed`, the lowest bits first.
Tensor unpackRows(const Tensor& packed, int64_t rows, int64_t count, int64_t bits,
                  const char* what);

} // namespace wherry::onnx_import
