// The table of TFLite operators. Each file of this folder holds one family and lists its own.
#pragma once

#include "compiler/import/tflite/node.h"

namespace wherry::tflite_import {

struct Results {
  Results(Value value) : values{value} {}
  Results(Values values) : values(std::move(values)) {}
  Values values;
};

using Importer = std::function<Results(Node&)>;

struct Operator {
  const char* name;
  Importer import;
  bool custom = false;
};

using Operators = std::vector<Operator>;

Operators activationOperators();
Operators arithmeticOperators();
Operators controlFlowOperators();
Operators detectionOperators();
Operators indexingOperators();
Operators poolOperators();
Operators productOperators();
Operators recurrentOperators();
Operators reductionOperators();
Operators resizeOperators();
Operators shapeOperators();

/// For an operator that treats all axes alike: it works in the order of the layers around it, so
/// that no view comes between them.
Importer elementwise(const Importer& import);

} // namespace wherry::tflite_import
