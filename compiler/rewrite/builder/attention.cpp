#include "compiler/rewrite/builder/attention.h"

#include <cmath>

namespace wherry::graph {
namespace {

/// How many heads of `x` each head of `shared` serves.
Size groupOf(const Expr& x, const Expr& shared) {
  x.g().requireEqual(x.size(0), shared.size(0), "its operands differ in batch size");
  return divide(x.g(), x.size(1), shared.size(1), "query heads");
}

/// `x` as a `type` of the rank of `shape`, to which it must broadcast; or if it is null,
/// `otherwise`.
Value spreadOver(Builder& g, const Shape& shape, const Expr& x, DType type, double otherwise) {
  Value given = g.withRank(x ? Value(x.to(type)) : g.scalar(type, otherwise), shape.size());
  Shape own = shapeOf(given), due = shape;
  std::string problem = format("its mask {} does not fit {}", toString(own), toString(shape));
  if (own.size() != shape.size())
    throw Error(problem);
  for (auto [size, whole] : llvm::zip(own, due))
    whole = size == 1 ? size : whole;
  given = g.broadcast(given, due);
  for (auto [size, whole] : llvm::zip(shapeOf(given), due))
    g.requireEqual(size, whole, problem);
  return given;
}

Value fusedAttention(Expr queries, const Expr& keys, const Expr& values,
                     const AttentionOptions& options) {
  Builder& g = queries.g();
  groupOf(queries, keys);
  Size depth =
      g.requireEqual(queries.size(3), keys.size(3), "its queries and keys differ in width");
  for (int axis = 0; axis < 3; ++axis)
    g.requireEqual(keys.size(axis), values.size(axis), "its keys and values differ in number");
  double scale = options.scale;
  if (scale == 0) {
    queries = depth.isConstant() ? queries : scaled(queries, 0, depth);
    scale = depth.isConstant() ? 1 / std::sqrt(double(depth.constant())) : 1;
  }
  auto rowsOf = [&](const Size& size) { return join(queries.shape(0, 3), {size}); };
  Value first = spreadOver(g, rowsOf(1), options.visible.first, DType::I32, 0),
        end = spreadOver(g, rowsOf(1), options.visible.end, DType::I32, INT32_MAX),
        bias = spreadOver(g, rowsOf(keys.size(2)), options.bias, DType::F32, 0),
        sinks = spreadOver(g, rowsOf(1), options.sinks, DType::F32, -INFINITY);
  return g.attention({queries, keys, values, first, end, bias, sinks}, scale,
                     std::max(options.softCap, 0.0));
}

} // namespace

Expr splitHeads(const Expr& x, const Size& heads) {
  return x.reshape({x.size(0), x.size(1), heads, divide(x.g(), x.size(2), heads, "features")})
      .moveAxis(2, 1);
}

Expr mergeHeads(const Expr& x) {
  return x.moveAxis(1, 2).reshape({x.size(0), x.size(2), x.size(1) * x.size(3)});
}

Expr rotate(const Expr& x, const Expr& cosines, const Expr& sines, bool interleaved) {
  Size pairs = cosines.size(-1);
  x.g().requireAtLeast(x.size(-1), pairs * 2, "it turns more features than a head has");
  int64_t axis = interleaved ? -1 : -2;
  Expr turned = x.slice(-1, 0, pairs * 2), c = cosines.widened(), s = sines.widened();
  Expr both = turned.widened().reshape(
      join(x.shape(0, -1), interleaved ? Shape{pairs, 2} : Shape{2, pairs}));
  // One map makes both elements of a pair, so it can also convert them and write them to a cache.
  Expr signs(x.g(), x.g().constant(Tensor::fromDoubles(both.type(), {2}, std::array{-1.0, 1.0})));
  Expr across = both.reversed(axis) * s.unsqueeze(axis) * signs.along(axis, 2);
  turned = (both * c.unsqueeze(axis) + across).to(x.type()).reshape(turned.shape());
  return concat({turned, x.slice(-1, pairs * 2, x.size(-1) - pairs * 2)}, -1);
}

KeyRange causalKeys(const Expr& queries, const Operand& position, int64_t window) {
  Expr end = iota(queries.g(), queries.size(2), DType::I32).along(2, 4) + position + 1;
  return {window > 0 ? end - std::min<int64_t>(window, INT32_MAX) : Expr(), end};
}

Expr attend(const Expr& queries, const Expr& keys, const Expr& values,
            const AttentionOptions& options) {
  auto suits = [](const Expr& x) {
    return isFloat(x.type()) && x.type() != DType::F64 && x.count() != 0;
  };
  if (suits(queries) && suits(keys) && suits(values))
    return {queries.g(), fusedAttention(queries.widened(), keys, values, options)};
  Expr scores = scaled(groupedProduct(queries, keys.moveAxis(2, 3)), options.scale, keys.size(3));
  scores = masked(softCap(scores, options.softCap), options);
  return groupedProduct(attentionWeights(scores, options.sinks), values);
}

Expr groupedProduct(const Expr& x, const Expr& shared) {
  Size rows = groupOf(x, shared) * x.size(2);
  return matmul(x.widened().reshape({shared.size(0), shared.size(1), rows, x.size(3)}),
                shared.widened())
      .reshape(join(x.shape(0, 3), {shared.size(3)}));
}

Expr scaled(const Expr& x, double scale, const Size& width) {
  return scale != 0 ? x * scale : x * (1 / sqrt(x.like(width)));
}

Expr softCap(const Expr& scores, double cap) { return cap > 0 ? tanh(scores / cap) * cap : scores; }

Expr masked(const Expr& scores, const AttentionOptions& options) {
  Expr result = options.bias ? scores + options.bias.to(scores.type()) : scores;
  Expr keys = iota(scores.g(), scores.size(3), DType::I32);
  if (options.visible.first)
    result = select(keys >= options.visible.first, result, -INFINITY);
  if (options.visible.end)
    result = select(keys < options.visible.end, result, -INFINITY);
  return result.reshape(scores.shape());
}

Expr attentionWeights(const Expr& scores, const Expr& sinks) {
  Expr all =
      sinks ? concat({scores, sinks.to(scores.type()).broadcast(join(scores.shape(0, 3), {1}))}, 3)
            : scores;
  Expr blind = equal(all.reduce(Fn::Max, {3}), -INFINITY);
  return select(blind, 0, all.softmax(3)).slice(3, 0, scores.size(3));
}

} // namespace wherry::graph
