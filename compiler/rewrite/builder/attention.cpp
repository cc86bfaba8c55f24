#include "compiler/rewrite/builder/attention.h"

#include <cmath>

namespace wherry::graph {
namespace {

/// How many heads of `x` each head of `shared` serves.
Size groupOf(const Expr& x, const Expr& shared) {
  x.g().requireEqual(x.size(0), shared.size(0), "its operands differ in batch size");
  return divide(x.g(), x.size(1), shared.size(1), "query heads");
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
  Expr a = both.at(axis, 0), b = both.at(axis, 1);
  turned = stack({a * c - b * s, a * s + b * c}, axis).to(x.type()).reshape(turned.shape());
  return concat({turned, x.slice(-1, pairs * 2, x.size(-1) - pairs * 2)}, -1);
}

KeyRange causalKeys(const Expr& queries, const Operand& position, int64_t window) {
  Expr end = iota(queries.g(), queries.size(2), DType::I32).along(2, 4) + position + 1;
  return {window > 0 ? end - std::min<int64_t>(window, INT32_MAX) : Expr(), end};
}

Expr attend(const Expr& queries, const Expr& keys, const Expr& values,
            const AttentionOptions& options) {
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
