#include "compiler/import/onnx/operators.h"

namespace wherry::onnx_import {

const Operator* findOperator(const std::string& domain, const std::string& name) {
  static const auto table = [] {
    std::map<std::pair<std::string, std::string>, Operator> table;
    for (auto family : {activationOperators, controlFlowOperators, elementwiseOperators,
                        indexingOperators, linearOperators, normalizationOperators,
                        reductionOperators, resizeOperators, shapeOperators, windowOperators})
      for (const Operator& op : family())
        table[{op.domain, op.name}] = op;
    return table;
  }();
  auto found = table.find({domain, name});
  return found == table.end() ? nullptr : &found->second;
}

} // namespace wherry::onnx_import
