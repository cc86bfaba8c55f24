// Softmax, and the normalisations.
#include "compiler/import/onnx/operators.h"

namespace wherry::onnx_import {
namespace {

/// Applies `function` to `x` with the axes from `axis` on merged into one.
Value overTrailingAxes(Builder& g, Value x, int64_t axis,
                       llvm::function_ref<Value(Value)> function) {
  Shape shape = shapeOf(x);
  Shape merged =
      join({shape.begin(), shape.begin() + axis}, Shape{product(std::span(shape).subspan(axis))});
  return g.reshape(function(g.reshape(x, merged)), shape);
}

// Before opset 13, these work over `axis` and every axis after it.
auto alongSoftmaxAxis(Value (*function)(Builder& g, Value x, int64_t axis)) {
  return [function](Node& node) {
    Value x = node.input(0);
    if (node.opset() >= 13)
      return function(node.g, x, node.axis("axis", -1, x));
    int64_t axis = node.axis("axis", 1, x);
    return overTrailingAxes(node.g, x, axis,
                            [&](Value rows) { return function(node.g, rows, axis); });
  };
}

Value logSoftmax(Builder& g, Value x, int64_t axis) {
  Value shifted = g.sub(x, g.reduce(Fn::Max, x, {axis}));
  return g.sub(shifted, g.map(Fn::Log, g.reduce(Fn::Add, g.map(Fn::Exp, shifted), {axis})));
}

Value perChannel(Node& node, size_t at, Value x) {
  return alongAxis(node.g, node.g.convert(node.input(at), dtypeOf(x)), 1, rankOf(x));
}

Value importBatchNormalization(Node& node) {
  Builder& g = node.g;
  Value x = node.input(0, 2);
  node.ignore("momentum");
  if (node.flag("training_mode") || !node.flag("spatial", true))
    throw Error("only inference with one mean for each channel is supported",
                "export the model in evaluation mode");
  Value deviation =
      g.map(Fn::Sqrt, g.map(Fn::Add, perChannel(node, 4, x), node.real("epsilon", 1e-5)));
  Value scale = g.div(perChannel(node, 1, x), deviation);
  Value shift = g.mul(perChannel(node, 3, x), scale);
  shift = g.sub(perChannel(node, 2, x), shift);
  return g.add(g.mul(x, scale), shift);
}

Value normalizeFrom(Node& node, Value x, int64_t axis) {
  double epsilon = node.real("epsilon", 1e-5);
  // Sums are never made in less than float32, which is what this attribute asks for.
  node.ignore("stash_type");
  return overTrailingAxes(node.g, x, axis,
                          [&](Value rows) { return node.g.normalize(rows, axis, epsilon); });
}

Results importLayerNormalization(Node& node) {
  Builder& g = node.g;
  Value x = node.input(0);
  int64_t axis = node.axis("axis", -1, x);
  Value y = g.mul(normalizeFrom(node, x, axis), node.input(1));
  if (Value bias = node.optionalInput(2))
    y = g.add(y, bias);
  if (node.outputCount() == 1)
    return y;
  Axes axes = axesBetween(axis, rankOf(x));
  Value wide = g.convert(x, DType::F32), average = mean(g, wide, axes),
        deviation = g.sub(wide, average);
  Value variance =
      g.map(Fn::Add, mean(g, g.mul(deviation, deviation), axes), node.real("epsilon", 1e-5));
  Value root = g.map(Fn::Sqrt, variance);
  return std::vector{y, average, g.div(g.scalar(DType::F32, 1), root)};
}

Value scaleAndShift(Node& node, Value x) {
  Value scaled = node.g.mul(x, perChannel(node, 1, x));
  return node.g.add(scaled, perChannel(node, 2, x));
}

Value importInstanceNormalization(Node& node) {
  return scaleAndShift(node, normalizeFrom(node, node.input(0, 3), 2));
}

Value importGroupNormalization(Node& node) {
  Builder& g = node.g;
  Value x = node.input(0, 2);
  Shape shape = shapeOf(x);
  int64_t groups = node.integer("num_groups");
  if (groups < 1 || !exactDiv(shape[1], groups))
    throw Error(format("the channels of {} do not split into {} groups", toString(shape), groups));
  Value grouped = normalizeFrom(
      node,
      g.reshape(x, {shape[0], groups, floorDiv(product(std::span(shape).subspan(1)), groups)}), 2);
  // Before opset 21, the scale and the bias have an entry for each group, not each channel.
  return node.opset() < 21 ? g.reshape(scaleAndShift(node, grouped), shape)
                           : scaleAndShift(node, g.reshape(grouped, shape));
}

} // namespace

Operators normalizationOperators() {
  return {
      {"BatchNormalization", importBatchNormalization},
      {"GroupNormalization", importGroupNormalization},
      {"InstanceNormalization", importInstanceNormalization},
      {"LayerNormalization", importLayerNormalization},
      {"LogSoftmax", alongSoftmaxAxis(logSoftmax)},
      {"Softmax",
       alongSoftmaxAxis([](Builder& g, Value x, int64_t axis) { return g.softmax(x, axis); })},
  };
}

} // namespace wherry::onnx_import
