#include "compiler/import/onnx/operators.h"

#include "compiler/import/onnx/ops/families.h"

namespace wherry::onnx_import {
namespace {

Operators excludedOperators() {
  Operators excluded;
  for (const char* name : {"RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit"})
    excluded.push_back(
        {.name = name, .note = "it works on strings, and a module has only numbers"});
  excluded.push_back({.name = "ImageDecoder", .note = "a module carries no image decoders"});
  return excluded;
}

} // namespace

const std::map<std::pair<std::string, std::string>, Operator>& allOperators() {
  static const auto table = [] {
    std::map<std::pair<std::string, std::string>, Operator> table;
    for (auto family : {activationOperators,
                        attentionOperators,
                        controlFlowOperators,
                        convolutionOperators,
                        detectionOperators,
                        einsumOperators,
                        elementwiseOperators,
                        excludedOperators,
                        expertOperators,
                        featureOperators,
                        indexingOperators,
                        linearOperators,
                        lossOperators,
                        marginOperators,
                        microsoftOperators,
                        microsoftAttentionOperators,
                        microsoftQuantizedOperators,
                        normalizationOperators,
                        packingOperators,
                        poolOperators,
                        quantizationOperators,
                        randomOperators,
                        recurrentOperators,
                        reductionOperators,
                        resizeOperators,
                        retiredOperators,
                        samplingOperators,
                        scatterOperators,
                        selectionOperators,
                        sequenceOperators,
                        shapeOperators,
                        signalOperators,
                        transcendentalOperators,
                        treeOperators})
      for (const Operator& op : family())
        table[{op.domain, op.name}] = op;
    return table;
  }();
  return table;
}

const Operator* findOperator(const std::string& domain, const std::string& name) {
  auto found = allOperators().find({domain, name});
  return found == allOperators().end() ? nullptr : &found->second;
}

} // namespace wherry::onnx_import
