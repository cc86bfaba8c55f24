// The table of ONNX operators. Each file of this folder holds one family and lists its own.
#pragma once

#include "compiler/import/onnx/node.h"

namespace wherry::onnx_import {

/// A newer opset may have changed what an operator means.
constexpr int kNewestOpset = 29;

struct Results {
  Results(Value value) : values{value} {}
  Results(std::vector<Value> values) : values(std::move(values)) {}
  std::vector<Value> values;
};

struct Operator {
  const char* name;
  std::function<Results(Node&)> import;
  const char* domain = "";
};

using Operators = std::vector<Operator>;

Operators activationOperators();
Operators controlFlowOperators();
Operators elementwiseOperators();
Operators indexingOperators();
Operators linearOperators();
Operators normalizationOperators();
Operators reductionOperators();
Operators resizeOperators();
Operators shapeOperators();
Operators windowOperators();

const Operator* findOperator(const std::string& domain, const std::string& name);

/// The average over `axes`, which stay with size 1.
Value mean(Builder& g, Value x, const Axes& axes);

} // namespace wherry::onnx_import
