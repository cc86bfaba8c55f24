// Sequences and optionals. Whether an optional is there must be known while compiling, and one that
// is there is simply its element.
#include "compiler/import/onnx/operators.h"
#include "compiler/import/onnx/sequence.h"

#include <numeric>

namespace wherry::onnx_import {
namespace {

/// Whether the operator can work on a list, which input number `at` is a position in.
bool isKnown(Node& node, const Sequence& sequence, size_t at) {
  return sequence.isListed() && (!node.optionalInput(at) || constantOf(node.input(at)));
}

/// Input number `at` as a position among `count` items, and below `end`.
int64_t positionOf(Node& node, size_t at, int64_t count, int64_t end) {
  Dims given = node.optionalInput(at) ? node.knownIntegers(at) : Dims{end - 1};
  checkLength("its position", given.size(), 1);
  int64_t position = given[0] < 0 ? given[0] + count : given[0];
  if (position < 0 || position >= end)
    throw Misfit(format("there is no position {} in a sequence of {}", given[0], count));
  return position;
}

/// The same for one that is known only at run time.
Size measuredPosition(Node& node, size_t at, const Size& count, const Size& end) {
  node.g.requireAtLeast(end, 1, "its sequence is empty");
  if (!node.optionalInput(at))
    return end - 1;
  Expr given = node.indices(at).reshape({}), position = select(given < 0, given + count, given);
  node.g.require((position >= 0) & (position < end), "its sequence has no such position");
  return measureCount(position, end - 1);
}

Value importSequenceAt(Node& node) {
  Sequence sequence = Sequence::of(node, 0);
  Expr position = node.indices(1).reshape({});
  if (!isKnown(node, sequence, 1))
    return sequence.packed().at(position);
  return sequence.tail[positionOf(node, 1, sequence.tail.size(), sequence.tail.size())];
}

Value importSequenceInsert(Node& node) {
  Sequence sequence = Sequence::of(node, 0);
  Exprs& items = sequence.tail;
  if (!node.optionalInput(2) || sequence.count() == 0) {
    items.push_back(node.input(1));
  } else if (isKnown(node, sequence, 2)) {
    items.insert(items.begin() + positionOf(node, 2, items.size(), items.size() + 1),
                 node.input(1));
  } else {
    Packed all = sequence.packed();
    Size at = measuredPosition(node, 2, all.count(), all.count() + 1);
    sequence = {Sequence{all.between(0, at), {node.input(1)}}.packed().followedBy(
        all.between(at, all.count()))};
  }
  return sequence.handle(node);
}

Value importSequenceErase(Node& node) {
  Sequence sequence = Sequence::of(node, 0);
  Exprs& items = sequence.tail;
  if (isKnown(node, sequence, 1)) {
    items.erase(items.begin() + positionOf(node, 1, items.size(), items.size()));
  } else {
    Packed all = sequence.packed();
    Size at = measuredPosition(node, 1, all.count(), all.count());
    sequence = {all.between(0, at).followedBy(all.between(at + 1, all.count()))};
  }
  return sequence.handle(node);
}

/// The one value that all elements of `x` are seen to have.
std::optional<double> repeatedValue(Value x) {
  while (!scalarOf(x) && x.getDefiningOp() && isView(x.getDefiningOp()))
    x = x.getDefiningOp()->getOperand(0);
  return scalarOf(x);
}

/// `count` parts of the one size `each`.
Packed equalParts(const Expr& x, int64_t axis, const Size& count, const Size& each,
                  bool keepsAxis) {
  x.g().requireEqual(count * each, x.size(axis), "its parts do not make up the axis");
  Expr parts = x.reshape(join(join(x.shape(0, axis), keepsAxis ? Shape{count, each} : Shape{count}),
                              x.shape(axis + 1)));
  return Packed::ofStack(parts.moveAxis(axis, 0));
}

Value importSplitToSequence(Node& node) {
  Builder& g = node.g;
  Expr x = node.input(0), split = node.optionalInput(1);
  int64_t axis = node.axis("axis", 0, x);
  Size size = x.size(axis), start = 0;
  bool keepsAxis = node.flag("keepdims", true) || split, listed = split && split.rank() > 0;
  Size each = split && !listed ? node.count(1) : 1;
  g.requireAtLeast(each, 1, "its parts are empty");
  std::optional<Size> whole = exactDiv(size, each);
  Size count = listed ? split.count() : whole.value_or(ceilDiv(size, each));
  if (!count.isConstant() || count.constant() > kMaxItems) {
    if (std::optional<double> same = listed ? repeatedValue(split) : std::nullopt)
      whole = each = int64_t(std::clamp<double>(*same, 0, kMaxSymbolValue));
    else if (listed)
      whole.reset();
    if (whole)
      return Sequence{equalParts(x, axis, count, each, keepsAxis)}.handle(node);
    Expr lengths = listed ? node.indices(1).flat() : min(-(iota(g, count) * each) + size, each);
    g.require((lengths >= 0) & (lengths <= size), "the size of a part is out of range");
    g.require(equal(lengths.total(), size), "its parts do not make up the axis");
    return Sequence{Packed::ofParts(x, axis, lengths)}.handle(node);
  }
  Shape lengths = listed ? node.counts(1) : Shape();
  for (int64_t part = 0; !listed && part < count.constant(); ++part)
    lengths.push_back(min(each, size - each * part));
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
  Sequence sequence = Sequence::of(node, 0);
  bool stacks = node.flag("new_axis");
  int64_t axis = node.integer("axis");
  if (!sequence.isListed() || sequence.tail.empty())
    return stacks ? sequence.packed().stacked(axis) : sequence.packed().concatenated(axis);
  axis = normalizeAxis(axis, sequence.tail[0].rank() + stacks);
  return stacks ? stack(sequence.tail, axis) : concat(sequence.tail, axis);
}

Results importSequenceMap(Node& node) {
  Builder& g = node.g;
  node.ignore("body");
  Size count = Sequence::of(node, 0).count();
  for (size_t at = 0; at < node.inputCount(); ++at)
    if (node.isSequence(at))
      g.requireEqual(Sequence::of(node, at).count(), count, "its sequences differ in length");
  auto map = [&](const Size& item, const Values& before) {
    Values arguments, after;
    for (size_t at = 0; at < node.inputCount(); ++at) {
      Sequence given = node.isSequence(at) ? Sequence::of(node, at) : Sequence();
      arguments.push_back(!node.isSequence(at) ? node.input(at)
                          : given.isListed() && item.isConstant()
                              ? given.tail[item.constant()]
                              : given.packed().at({g, g.size(item)}));
    }
    Values results = node.subgraph("body", arguments);
    checkLength("its body's list of outputs", results.size(), before.size());
    for (auto [handle, result] : llvm::zip(before, results)) {
      Sequence mapped = Sequence::behind(node, handle).value();
      mapped.tail.emplace_back(g, result);
      after.push_back(mapped.handle(node));
    }
    return Round{after};
  };
  Values mapped(node.outputCount(), node.makeSequence({}));
  auto counted = [&](const Values& start, Builder::LoopBody body) {
    return g.loop(count, start, body);
  };
  if (!Sequence::of(node, 0).isListed())
    return loopOfSequences(node, mapped, counted, map);
  for (int64_t item = 0; item < count.constant(); ++item)
    mapped = map(item, mapped).next;
  return mapped;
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
      {"SequenceLength", [](Node& node) { return node.g.size(Sequence::of(node, 0).count()); }},
      {"SequenceMap", importSequenceMap},
      {"SplitToSequence", importSplitToSequence},
  };
}

} // namespace wherry::onnx_import
