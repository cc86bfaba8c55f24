#include "compiler/import/onnx/operators.h"

#include <cmath>

namespace wherry::onnx_import {
namespace {

using Reduction = std::function<Value(Builder& g, Value x, const Axes& axes)>;

Value dropUnlessKept(Node& node, Value reduced, const Axes& axes) {
  if (node.flag("keepdims", true))
    return reduced;
  return node.g.reshape(reduced, pick(shapeOf(reduced), otherAxes(axes, rankOf(reduced))));
}

/// The axes are an input from opset `since`.
auto reduction(const Reduction& reduce, int64_t since = 18) {
  return [=](Node& node) {
    Value x = node.input(0);
    Axes axes = node.axes(since, 1, rankOf(x)).value_or(Axes());
    if (!node.flag("noop_with_empty_axes") && axes.empty())
      axes = axesBetween(0, rankOf(x));
    return dropUnlessKept(node, reduce(node.g, x, axes), axes);
  };
}

Reduction folding(Fn fn) {
  return [fn](Builder& g, Value x, const Axes& axes) { return g.reduce(fn, x, axes); };
}

Value sumOfSquares(Builder& g, Value x, const Axes& axes) {
  return g.reduce(Fn::Add, g.mul(x, x), axes);
}

Value logSumExp(Builder& g, Value x, const Axes& axes) {
  // Shifting by an infinite maximum would give NaN.
  Value largest = g.reduce(Fn::Max, x, axes),
        finite = g.map(Fn::Less, g.map(Fn::Abs, largest), INFINITY);
  Value shift = g.select(finite, largest, g.scalar(dtypeOf(x), 0));
  return g.add(g.map(Fn::Log, g.reduce(Fn::Add, g.map(Fn::Exp, g.sub(x, shift)), axes)), shift);
}

auto position(Fn extreme) {
  return [extreme](Node& node) {
    Builder& g = node.g;
    Value x = node.input(0);
    int64_t axis = node.axis("axis", 0, x);
    bool last = node.flag("select_last_index");
    g.requireAtLeast(sizeOf(x, axis), 1, "the axis has no elements");
    // A NaN is the extreme of its line, and equals nothing.
    Value isExtreme = g.map(Fn::Equal, {x, g.reduce(extreme, x, {axis})});
    Value matches = g.map(Fn::Or, {isExtreme, g.map(Fn::Not, g.map(Fn::Equal, {x, x}))});
    Value positions = alongAxis(g, g.iota(sizeOf(x, axis)), axis, rankOf(x));
    Value candidates = g.select(matches, positions, g.size(last ? 0 : sizeOf(x, axis)));
    return dropUnlessKept(node, g.reduce(last ? Fn::Max : Fn::Min, candidates, {axis}), {axis});
  };
}

auto globalPool(const Reduction& reduce) {
  return [=](Node& node) {
    return reduce(node.g, node.input(0, 2), axesBetween(2, rankOf(node.input(0))));
  };
}

} // namespace

Value mean(Builder& g, Value x, const Axes& axes) {
  // The count and the sum can both pass what a 16-bit float holds.
  DType type = dtypeOf(x), wide = isFloat(type) && byteWidth(type) == 2 ? DType::F32 : type;
  Value sum = g.reduce(Fn::Add, g.convert(x, wide), axes);
  return g.convert(g.div(sum, g.size(product(pick(shapeOf(x), axes)), wide)), type);
}

Operators reductionOperators() {
  return {
      {"ArgMax", position(Fn::Max)},
      {"ArgMin", position(Fn::Min)},
      {"GlobalAveragePool", globalPool(mean)},
      {"GlobalMaxPool", globalPool(folding(Fn::Max))},
      {"ReduceL1", reduction([](Builder& g, Value x, const Axes& axes) {
         return g.reduce(Fn::Add, g.map(Fn::Abs, x), axes);
       })},
      {"ReduceL2", reduction([](Builder& g, Value x, const Axes& axes) {
         return g.map(Fn::Sqrt, sumOfSquares(g, x, axes));
       })},
      {"ReduceLogSum", reduction([](Builder& g, Value x, const Axes& axes) {
         return g.map(Fn::Log, g.reduce(Fn::Add, x, axes));
       })},
      {"ReduceLogSumExp", reduction(logSumExp)},
      {"ReduceMax", reduction(folding(Fn::Max))},
      {"ReduceMean", reduction(mean)},
      {"ReduceMin", reduction(folding(Fn::Min))},
      {"ReduceProd", reduction(folding(Fn::Mul))},
      {"ReduceSum", reduction(folding(Fn::Add), /*since=*/13)},
      {"ReduceSumSquare", reduction(sumOfSquares)},
  };
}

} // namespace wherry::onnx_import
