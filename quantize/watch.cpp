#include "quantize/watch.h"

#include <algorithm>

namespace wherry::quantize {
namespace {

bool decides(const Node& node, const Types& types) {
  // Integers are not judged by their noise, so the floats that they come of must be.
  auto isInteger = [&](const std::string& y) {
    return types.contains(y) && !isFloat(types.at(y).type);
  };
  if (operatorOf(node) == "Cast")
    return !isFloat(DType(integerAttribute(node, "to", 0)));
  return std::ranges::any_of(node.output(), isInteger) ||
         isOneOf(node, {"ArgMax", "ArgMin", "Greater", "GreaterOrEqual", "Hardmax", "Less",
                        "LessOrEqual", "NonMaxSuppression", "NonZero", "TopK"});
}

/// Reads the nodes between a tensor and the last weights before it.
Watched meaningOf(const Draft& draft, const std::map<std::string, int>& writers,
                  const std::string& name) {
  Watched watched{name};
  bool onlyScores = true, softmax = false, weights = false;
  // Each with whether it reaches the tensor without being mixed with another.
  std::vector<std::pair<std::string, bool>> waiting{{name, true}};
  std::set<std::string> seen;
  while (!waiting.empty()) {
    auto [tensor, unmixed] = waiting.back();
    waiting.pop_back();
    if (!writers.contains(tensor) || !seen.insert(tensor).second)
      continue;
    const Node& node = draft.graph().node(writers.at(tensor));
    if (kindOf(node) == Role::Product) {
      weights = true;
      continue;
    }
    Names data = dataOf(draft, node);
    if (kindOf(node) == Role::Float && node.op_type() != "Shape")
      data.assign(node.input().begin(), node.input().end());
    bool joins = node.op_type() == "Concat";
    watched.joined |= joins && unmixed;
    watched.probabilities |= isOneOf(node, {"Sigmoid", "HardSigmoid", "Softmax"});
    if (isOneOf(node, {"Softmax", "LogSoftmax"})) {
      softmax = true;
      continue;
    }
    onlyScores &= kindOf(node) == Role::Moves || (node.op_type() == "Add" && data.size() == 1) ||
                  isOneOf(node, {"AveragePool", "GlobalAveragePool", "ReduceMean"});
    if (node.op_type() != "LayerNormalization")
      for (const std::string& input : data)
        waiting.emplace_back(input, unmixed && (joins || data.size() == 1));
  }
  watched.classes = onlyScores && (softmax || weights);
  return watched;
}

} // namespace

std::vector<Watched> findWatched(const Draft& draft, const Plan& plan, const Types& types) {
  std::set<std::string> learnt, decided;
  Names outputs = draft.outputs(), names = outputs;
  for (const Node& node : draft.graph().node()) {
    Names inputs;
    bool afterDecision = false;
    forEachRead(node, [&](const std::string& name) {
      afterDecision |= decided.contains(name);
      if (learnt.contains(name) && node.op_type() != "Shape")
        inputs.push_back(name);
    });
    if (kindOf(node) == Role::Product || !inputs.empty())
      learnt.insert(node.output().begin(), node.output().end());
    if (!afterDecision &&
        !(decides(node, types) && !inputs.empty() && !plan.beforeWeights.contains(node.output(0))))
      continue;
    decided.insert(node.output().begin(), node.output().end());
    for (const std::string& name : inputs)
      if (!decided.contains(name) && std::ranges::count(names, name) == 0 &&
          (!types.contains(name) || isFloat(types.at(name).type)))
        names.push_back(name);
  }
  std::map<std::string, int> writers = draft.writers();
  std::vector<Watched> watched;
  for (const std::string& name : names)
    watched.push_back(decided.contains(name) ? Watched{.name = name, .judged = false}
                                             : meaningOf(draft, writers, name));
  return watched;
}

} // namespace wherry::quantize
