// The table of ONNX operators. Each file of this folder holds one family and lists its own.
#pragma once

#include "compiler/import/common/geometry.h"
#include "compiler/import/onnx/node.h"

namespace wherry::onnx_import {

/// A newer opset may have changed what an operator means.
constexpr int kNewestOpset = 29;

constexpr const char* kMicrosoft = "com.microsoft";

struct Results {
  Results(Value value) : values{value} {}
  Results(std::vector<Value> values) : values(std::move(values)) {}
  std::vector<Value> values;
};

struct Operator {
  const char* name;
  std::function<Results(Node&)> import; ///< Null for one that is left out on purpose.
  const char* domain = "";
  const char* note = "";      ///< Its limits, or why it is left out; docs/operators.md shows it.
  bool takesSubBytes = false; ///< Initialisers of 4 or 2 bits reach it as bytes.
};

using Operators = std::vector<Operator>;

Operators activationOperators();
Operators attentionOperators();
Operators controlFlowOperators();
Operators convolutionOperators();
Operators detectionOperators();
Operators einsumOperators();
Operators elementwiseOperators();
Operators indexingOperators();
Operators linearOperators();
Operators lossOperators();
Operators microsoftOperators();
Operators microsoftAttentionOperators();
Operators microsoftQuantizedOperators();
Operators normalizationOperators();
Operators packingOperators();
Operators poolOperators();
Operators quantizationOperators();
Operators recurrentOperators();
Operators reductionOperators();
Operators resizeOperators();
Operators samplingOperators();
Operators scatterOperators();
Operators selectionOperators();
Operators sequenceOperators();
Operators shapeOperators();
Operators signalOperators();
Operators transcendentalOperators();

/// By domain and name.
const std::map<std::pair<std::string, std::string>, Operator>& allOperators();
const Operator* findOperator(const std::string& domain, const std::string& name);

// What one family computes for another.

/// From the attributes that convolutions and pools share. A pool has no `filter`.
Geometry geometryOf(Node& node, const Expr& x, const Expr& filter = {});
/// A convolution with the node's attributes. `bias` may be null.
Expr convolve(Node& node, const Expr& x, const Expr& filter, const Expr& bias);
Expr gemm(Node& node);
Expr logSoftmax(const Expr& x, int64_t axis);
/// One over the root mean square of the axes from `axis` on, in at least float32.
Expr inverseRms(const Expr& x, int64_t axis, double epsilon);

} // namespace wherry::onnx_import
