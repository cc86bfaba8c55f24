// Attention, its recurrent form, and rotary embeddings.
#include "compiler/import/onnx/ops/attention.h"

#include "compiler/import/onnx/operators.h"

#include <cmath>

namespace wherry::onnx_import {
namespace {

/// Multiplies each head of `shared` by the rows of all the heads of `x` that it serves.
Expr groupedProduct(const Expr& x, const Expr& shared) {
  Builder& g = x.g();
  g.requireEqual(x.size(0), shared.size(0), "its operands differ in batch size");
  Size group = divide(g, x.size(1), shared.size(1), "query heads");
  return matmul(x.widened().reshape({shared.size(0), shared.size(1), group * x.size(2), x.size(3)}),
                shared.widened())
      .reshape(join(x.shape(0, 3), {shared.size(3)}));
}

Expr scaled(const Expr& x, double scale, const Size& width) {
  return scale != 0 ? x * scale : x * (1 / sqrt(x.like(width)));
}

/// What Attention's mask, causality, window and padding add to its scores, or null.
Expr biasOf(Node& node, const Expr& scores) {
  Expr bias, allowed;
  auto allow = [&](const Expr& some) { allowed = allowed ? allowed & some : some; };
  if (node.optionalInput(3)) {
    Expr mask = node.input(3, 1);
    // Keys past the end of a short mask are masked out.
    Size keys = scores.size(3);
    if (mask.type() == DType::Bool)
      allow(mask.fitted(-1, keys, 0));
    else
      bias = mask.to(scores.type()).fitted(-1, keys, -INFINITY);
  }
  Operand offset = node.optionalInput(4) ? node.input(4).size(2) : 0;
  if (Expr lengths = node.optionalShaped(6, {scores.size(0)})) {
    lengths = lengths.to(DType::I32).along(0, 4);
    allow(iota(node.g, scores.size(3), DType::I32) < lengths);
    offset = lengths - scores.size(2);
  }
  Expr distances = distancesOf(scores, offset);
  if (node.flag("is_causal"))
    allow(distances >= 0);
  if (int64_t left = node.integerIn("left_window_size", -1, INT64_MAX, -1); left >= 0)
    allow(distances <= left);
  if (int64_t right = node.integerIn("right_window_size", -1, INT64_MAX, -1); right >= 0)
    allow(distances >= -right);
  return allowed ? select(allowed, bias ? bias : scores.like(0), -INFINITY) : bias;
}

Results importAttention(Node& node) {
  bool packed = node.input(0).rank() == 3;
  auto operand = [&](size_t at, const char* heads, size_t pastAt) {
    node.ignore(heads);
    Expr x = packed ? splitHeads(node.ranked(at, 3), node.positive(heads)) : node.ranked(at, 4);
    return pastAt != 0 && node.optionalInput(pastAt) ? concat({node.ranked(pastAt, 4), x}, 2) : x;
  };
  Expr query = operand(0, "q_num_heads", 0), key = operand(1, "kv_num_heads", 4);
  Expr value = operand(2, "kv_num_heads", 5);
  DType type = query.type();

  Expr raw = scoresOf(query, key, node.real("scale", 0));
  if (node.has("scale") && node.real("scale") == 0)
    raw = raw * 0;
  Expr capped = softCap(raw, node.real("softcap", 0)), bias = biasOf(node, raw);
  Expr biased = bias ? (capped + bias).reshape(raw.shape()) : capped;
  // A softmax is never made in less than float32.
  bool inDouble = node.type("softmax_precision", raw.type()) == DType::F64;
  Expr weights = biased.to(inDouble ? DType::F64 : raw.type()).softmax(3).to(raw.type());
  Expr y = mixValues(weights, value);
  if (node.optionalInput(3) || node.optionalInput(6) || node.has("left_window_size")) {
    // A query that may see no key gives zeros.
    Expr blind = bias ? equal(bias.reduce(Fn::Max, {-1}), -INFINITY) : raw.like(0) < 0;
    y = select(blind, 0, y);
    weights = select(blind, 0, weights);
  }
  Exprs stages{raw, capped, biased, weights};
  return Values{(packed ? mergeHeads(y) : y).to(type), key, value,
                stages[node.integerIn("qk_matmul_output_mode", 0, 3, 0)].to(type)};
}

Value importRotaryEmbedding(Node& node) {
  bool packed = node.input(0).rank() == 3;
  node.ignore("num_heads");
  Expr x = packed ? splitHeads(node.input(0), node.positive("num_heads")) : node.ranked(0, 4);
  int64_t turned = node.integerIn("rotary_embedding_dim", 0, INT32_MAX, 0);
  Size pairs = floorDiv(turned == 0 ? x.size(3) : turned, 2);
  auto cache = [&](size_t at) {
    Expr angles =
        node.optionalInput(3) ? node.ranked(at, 2).take(node.ranked(3, 2), 0) : node.ranked(at, 3);
    node.g.requireAtLeast(angles.size(2), pairs, "its caches have too few angles");
    return angles.slice(2, 0, pairs).unsqueeze(1);
  };
  Expr cosines = cache(1), y = rotate(x, cosines, cache(2), node.flag("interleaved"));
  return packed ? mergeHeads(y) : y;
}

/// Repeats each head of [batch, heads, ...], to make `count`.
Expr repeatHeads(const Expr& x, const Size& count) {
  Shape apart = join({x.size(0), x.size(1), divide(x.g(), count, x.size(1), "heads")}, x.shape(2));
  return x.unsqueeze(2).broadcast(apart).reshape(join({x.size(0), count}, x.shape(2)));
}

Results importLinearAttention(Node& node) {
  Builder& g = node.g;
  node.ignore("chunk_size");
  Size batch = node.ranked(0, 3).size(0), steps = node.input(0).size(1);
  auto split = [&](size_t at, const Size& heads) {
    return splitHeads(node.shaped(at, {batch, steps, node.ranked(at, 3).size(2)}), heads).widened();
  };
  int64_t keyHeads = node.positive("kv_num_heads"), queryHeads = node.positive("q_num_heads");
  int64_t heads = node.integerIn("v_num_heads", 0, INT32_MAX, 0);
  heads = heads == 0 ? keyHeads : heads;
  Expr query = repeatHeads(split(0, queryHeads), std::max(queryHeads, heads));
  Expr key = repeatHeads(split(1, keyHeads), heads), value = split(2, heads);
  std::string rule = node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  Expr decay = rule.starts_with("gated") ? exp(split(4, heads)) : Expr();
  Expr rate = rule.ends_with("delta") ? split(5, node.ranked(5, 3).size(2)) : Expr();
  Shape shape{batch, heads, key.size(3), value.size(3)};
  Expr first = node.optionalInput(3) ? node.shaped(3, shape) : node.input(0).filled(shape, 0);

  auto body = [&](const Size& time, const Values& carried) {
    auto row = [&](const Expr& x) { return x.slice(2, time, 1); };
    Expr state(g, carried[0]), news = row(value);
    if (decay)
      state = state * row(decay).moveAxis(2, 3);
    if (rate)
      news = row(rate) * (news - matmul(row(key), state));
    state = (state + row(key).moveAxis(2, 3) * news).reshape(shape);
    Values slices{scaled(groupedProduct(row(query), state), node.real("scale", 0), key.size(3))};
    if (node.wantsOutput(2))
      slices.push_back(state.to(first.type()));
    return Round{{state}, slices};
  };
  Values made = g.loop(steps, {first.to(query.type())}, body);
  Expr y = Expr(g, made[1]).reshape({steps, batch, query.size(1) * value.size(3)});
  return Values{y.moveAxis(0, 1).to(node.input(0).type()), g.convert(made[0], first.type()),
                Expr(g, made.back()).moveAxis(0, 1)};
}

} // namespace

Expr splitHeads(const Expr& x, const Size& heads) {
  return x.reshape({x.size(0), x.size(1), heads, divide(x.g(), x.size(2), heads, "features")})
      .moveAxis(2, 1);
}

Expr mergeHeads(const Expr& x) {
  return x.moveAxis(1, 2).reshape({x.size(0), x.size(2), x.size(1) * x.size(3)});
}

Expr scoresOf(const Expr& query, const Expr& key, double scale) {
  return scaled(groupedProduct(query, key.moveAxis(2, 3)), scale, query.size(3));
}

Expr softCap(const Expr& scores, double cap) { return cap > 0 ? tanh(scores / cap) * cap : scores; }

Expr distancesOf(const Expr& scores, const Operand& offset) {
  Expr queries = iota(scores.g(), scores.size(2), DType::I32).along(0, 2) + offset;
  return queries - iota(scores.g(), scores.size(3), DType::I32);
}

Expr mixValues(const Expr& weights, const Expr& value) { return groupedProduct(weights, value); }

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

Operators attentionOperators() {
  return {
      {"Attention", importAttention},
      {"LinearAttention", importLinearAttention},
      {"RotaryEmbedding", importRotaryEmbedding},
  };
}

} // namespace wherry::onnx_import
