// Sequences and optionals. They exist only while compiling, so a sequence's length must be known
// then, and so must whether an optional is there. One that is there is simply its element.
#include "compiler/import/onnx/operators.h"

#include <numeric>

namespace wherry::onnx_import {
namespace {

constexpr const char* kStaticLength = "A sequence's length must be known while compiling.";

/// Input number `at` as a position among `count` items, and below `end`.
int64_t positionOf(Node& node, size_t at, int64_t count, int64_t end) {
  Dims given = node.optionalInput(at) ? node.knownIntegers(at) : Dims{end - 1};
  checkLength("its position", given.size(), 1);
  int64_t position = given[0] < 0 ? given[0] + count : given[0];
  if (position < 0 || position >= end)
    throw Misfit(format("there is no position {} in a sequence of {}", given[0], count));
  return position;
}

Value importSequenceAt(Node& node) {
  Exprs items = node.sequence(0);
  auto isAlike = [&](const Expr& item) { return item.shape() == items[0].shape(); };
  if (!constantOf(node.input(1)) && !items.empty() && llvm::all_of(items, isAlike))
    return stack(items, 0).take(node.input(1).reshape({}), 0);
  return items[positionOf(node, 1, items.size(), items.size())];
}

Value importSequenceInsert(Node& node) {
  Exprs items = node.sequence(0);
  items.insert(items.begin() + positionOf(node, 2, items.size(), items.size() + 1), node.input(1));
  return node.makeSequence(items);
}

Value importSequenceErase(Node& node) {
  Exprs items = node.sequence(0);
  items.erase(items.begin() + positionOf(node, 1, items.size(), items.size()));
  return node.makeSequence(items);
}

Value importSplitToSequence(Node& node) {
  Expr x = node.input(0), split = node.optionalInput(1);
  int64_t axis = node.axis("axis", 0, x);
  Size size = x.size(axis), start = 0;
  bool keepsAxis = node.flag("keepdims", true) || split;
  Shape lengths = split && split.rank() > 0 ? node.counts(1) : Shape();
  if (!split || split.rank() == 0) {
    Size each = split ? node.count(1) : 1;
    node.g.requireAtLeast(each, 1, "its parts are empty");
    Size count = exactDiv(size, each).value_or(ceilDiv(size, each));
    if (!count.isConstant())
      failUnknown("the number of its parts", each.isLate() ? split : Expr());
    if (count.constant() > kMaxItems)
      throw Error(format("it has {} parts, and the limit is {}", count.constant(), kMaxItems));
    for (int64_t part = 0; part < count.constant(); ++part)
      lengths.push_back(min(each, size - each * part));
  }
  node.g.requireEqual(std::accumulate(lengths.begin(), lengths.end(), Size(0)), size,
                      format("parts of sizes {} do not make up the axis", toString(lengths)));
  Exprs items;
  for (const Size& length : lengths) {
    items.push_back(keepsAxis ? x.slice(axis, start, length) : x.at(axis, start));
    start += length;
  }
  return node.makeSequence(items);
}

Value importConcatFromSequence(Node& node) {
  Exprs items = node.sequence(0);
  if (items.empty())
    throw Misfit("its sequence is empty");
  bool stacks = node.flag("new_axis");
  int64_t axis = normalizeAxis(node.integer("axis"), items[0].rank() + stacks);
  return stacks ? stack(items, axis) : concat(items, axis);
}

Results importSequenceMap(Node& node) {
  node.ignore("body");
  std::vector<Exprs> mapped(node.outputCount());
  size_t count = node.sequence(0).size();
  for (size_t item = 0; item < count; ++item) {
    Values arguments;
    for (size_t at = 0; at < node.inputCount(); ++at) {
      if (node.isSequence(at))
        checkLength("a sequence", node.sequence(at).size(), count);
      arguments.push_back(node.isSequence(at) ? node.sequence(at)[item] : node.input(at));
    }
    Values results = node.subgraph("body", arguments);
    checkLength("its body's list of outputs", results.size(), mapped.size());
    for (auto [sequence, result] : llvm::zip(mapped, results))
      sequence.emplace_back(node.g, result);
  }
  Values results;
  for (const Exprs& sequence : mapped)
    results.push_back(node.makeSequence(sequence));
  return results;
}

Value importOptional(Node& node) {
  node.ignore("type");
  return node.anyInput(0) ? node.anyInput(0) : node.makeAbsent();
}

Value importOptionalGetElement(Node& node) {
  if (node.isAbsent(0))
    throw Misfit("its optional is empty");
  return node.anyInput(0);
}

} // namespace

Operators sequenceOperators() {
  return {
      {"ConcatFromSequence", importConcatFromSequence},
      {"Optional", importOptional},
      {"OptionalGetElement", importOptionalGetElement},
      {"OptionalHasElement",
       [](Node& node) { return node.g.scalar(DType::Bool, !node.isAbsent(0)); }},
      {"SequenceAt", importSequenceAt},
      {"SequenceConstruct",
       [](Node& node) {
         Exprs items;
         for (Value input : node.inputs())
           items.emplace_back(node.g, input);
         return node.makeSequence(items);
       }},
      {"SequenceEmpty",
       [](Node& node) {
         node.ignore("dtype");
         return node.makeSequence({});
       }},
      {"SequenceErase", importSequenceErase},
      {"SequenceInsert", importSequenceInsert},
      {"SequenceLength", [](Node& node) { return node.g.size(node.sequence(0).size()); }},
      {"SequenceMap", importSequenceMap},
      {.name = "SplitToSequence", .import = importSplitToSequence, .note = kStaticLength},
  };
}

} // namespace wherry::onnx_import
