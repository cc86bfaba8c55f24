// The operators that read or write at positions that a tensor gives.
#include "compiler/import/common/arrays.h"
#include "compiler/import/common/orders.h"
#include "compiler/import/onnx/operators.h"

namespace wherry::onnx_import {
namespace {

int64_t tupleLength(const Expr& indices, int64_t most) {
  int64_t length = knownSizes("the length of an index", {indices.size(-1)})[0];
  if (length > most)
    throw Error(format("its indices have {} coordinates, for {} axes", length, most));
  return length;
}

Value importGatherND(Node& node) {
  Expr x = node.input(0, 1), indices = node.indices(1, 1);
  int64_t first = node.integerIn("batch_dims", 0, std::min(x.rank(), indices.rank()) - 1, 0);
  int64_t end = first + tupleLength(indices, x.rank() - first);
  indices = node.shaped(1, join(x.shape(0, first), indices.shape(first))).to(DType::I64);
  return gatherTuples(x, indices, first, end);
}

Expr scatterWithReduction(Node& node, const Expr& x, const Expr& indices, const Expr& updates,
                          int64_t axis) {
  std::string reduction = node.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (reduction == "none")
    return x.scatter(indices, updates, axis);
  bool logical = x.type() == DType::Bool;
  if (reduction == "max" || (logical && reduction == "add"))
    return x.scatter(indices, updates, axis, Fn::Max);
  if (reduction == "min" || (logical && reduction == "mul"))
    return x.scatter(indices, updates, axis, Fn::Min);
  if (reduction != "mean")
    return x.scatter(indices, updates, axis, reduction == "add" ? Fn::Add : Fn::Mul);

  DType wide = isFloat(x.type()) ? DType::F64 : x.type() == DType::U64 ? DType::U64 : DType::I64;
  Expr sums = x.to(wide).scatter(indices, updates.to(wide), axis, Fn::Add);
  Expr counts =
      sums.filled(x.shape(), 1).scatter(indices, sums.filled(updates.shape(), 1), axis, Fn::Add);
  // The mean of integers rounds down.
  return (isFloat(wide) ? sums / counts : sums / counts - (sums % counts < 0).to(wide))
      .to(x.type());
}

Value importScatterND(Node& node) {
  Expr x = node.input(0, 1), indices = node.indices(1, 1);
  int64_t end = tupleLength(indices, x.rank());
  Expr updates = node.shaped(2, join(indices.shape(0, -1), x.shape(end)));
  Expr positions = positionsOfTuples(indices, x.shape(0, end)).along(0, 2);
  Size row = product(x.shape(end));
  return scatterWithReduction(node, x.reshape({product(x.shape(0, end)), row}), positions,
                              updates.reshape({positions.count(), row}), 0)
      .reshape(x.shape());
}

Value importScatterElements(Node& node) {
  Expr x = node.input(0), indices = node.indices(1), updates = node.shaped(2, indices.shape());
  int64_t axis = node.axis("axis", 0, x);
  checkLength("the indices' shape", indices.rank(), x.rank());
  Axes others = otherAxes({axis}, x.rank());
  if (pick(indices.shape(), others) == pick(x.shape(), others))
    return scatterWithReduction(node, x, indices, updates, axis);
  Exprs coordinates(x.rank(), indices);
  for (int64_t other : others)
    coordinates[other] = iota(node.g, indices.size(other)).along(other, x.rank());
  Expr positions = checkedPositions(coordinates, x.shape());
  return scatterWithReduction(node, x.flat(), positions.flat(), updates.flat(), 0)
      .reshape(x.shape());
}

Value importTensorScatter(Node& node) {
  Expr cache = node.input(0, 2);
  int64_t axis = node.axis("axis", -2, cache);
  if (axis == 0)
    throw Error("its axis must not be the batch's");
  Shape shape = cache.shape();
  shape[axis] = node.ranked(1, cache.rank()).size(axis);
  Expr positions = iota(node.g, shape[axis]).along(axis, cache.rank());
  if (Expr starts = node.optionalShaped(2, {shape[0]}))
    positions = positions + starts.to(DType::I64).along(0, cache.rank());
  bool wraps = node.choice("mode", {"linear", "circular"}) == "circular";
  Size room = cache.size(axis);
  positions = wraps ? positions % room : select(positions < 0, room, positions);
  return cache.scatter(positions, node.shaped(1, shape), axis);
}

Value importOneHot(Node& node) {
  Expr indices = node.input(0).to(DType::I64), values = node.shaped(2, {2});
  int64_t axis = normalizeAxis(node.integer("axis", -1), indices.rank() + 1);
  Size depth = node.count(1);
  indices = select(indices < 0, indices + depth, indices).unsqueeze(axis);
  Expr hot = equal(indices, iota(node.g, depth).along(axis, indices.rank()));
  return select(hot, values.at(0, 1), values.at(0, 0));
}

Value importReverseSequence(Node& node) {
  Expr x = node.input(0, 2);
  int64_t time = node.integerIn("time_axis", 0, 1, 0);
  int64_t batch = node.integerIn("batch_axis", 1 - time, 1 - time, 1);
  return reversedUpTo(x, node.shaped(1, {x.size(batch)}), time, batch);
}

} // namespace

Operators scatterOperators() {
  return {
      {"GatherND", importGatherND},
      {"OneHot", importOneHot},
      {"ReverseSequence", importReverseSequence},
      {"Scatter", importScatterElements},
      {"ScatterElements", importScatterElements},
      {"ScatterND", importScatterND},
      {"TensorScatter", importTensorScatter},
  };
}

} // namespace wherry::onnx_import
