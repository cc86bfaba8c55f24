// Attention, its recurrent form, and rotary embeddings.
#include "compiler/rewrite/builder/attention.h"
#include "compiler/import/onnx/operators.h"

#include <cmath>

namespace wherry::onnx_import {
namespace {

/// Attention's mask, causality, window and padding.
AttentionOptions maskOf(Node& node, const Expr& query, const Size& keys) {
  AttentionOptions options;
  if (node.optionalInput(3)) {
    Expr mask = node.input(3, 1);
    mask = mask.type() == DType::Bool ? select(mask, query.like(0), -INFINITY) : mask;
    // Keys past the end of a short mask are masked out.
    options.bias = mask.to(query.type()).fitted(-1, keys, -INFINITY);
  }
  auto& [first, end] = options.visible;
  Operand offset = node.optionalInput(4) ? node.input(4).size(2) : 0;
  if (Expr lengths = node.optionalShaped(6, {query.size(0)})) {
    end = lengths.to(DType::I32).along(0, 4);
    offset = end - query.size(2);
  }
  auto window = [&](const char* name) {
    return std::min<int64_t>(node.integerIn(name, -1, INT64_MAX, -1), 1 << 30);
  };
  int64_t left = window("left_window_size"), right = window("right_window_size");
  right = node.flag("is_causal") ? 0 : right;
  KeyRange causal = causalKeys(query, offset, left + 1);
  first = causal.first;
  if (right >= 0)
    end = end ? min(end, causal.end + right) : causal.end + right;
  return options;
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

  query = query.widened();
  AttentionOptions options = maskOf(node, query, key.size(2));
  options.scale = node.real("scale", 0);
  options.softCap = node.real("softcap", 0);
  if (node.has("scale") && options.scale == 0)
    query = query * 0;
  // A softmax is never made in less than float32.
  bool inDouble = node.type("softmax_precision", query.type()) == DType::F64;
  int64_t shown = node.integerIn("qk_matmul_output_mode", 0, 3, 0);
  auto finish = [&](const Expr& y) { return (packed ? mergeHeads(y) : y).to(type); };
  if (!inDouble && !node.wantsOutput(3))
    return Values{finish(attend(query, key, value, options)), key, value};

  Expr raw = scaled(groupedProduct(query, key.moveAxis(2, 3)), options.scale, query.size(3));
  Expr capped = softCap(raw, options.softCap), biased = masked(capped, options);
  Expr weights = attentionWeights(biased.to(inDouble ? DType::F64 : raw.type())).to(raw.type());
  Exprs stages{raw, capped, biased, weights};
  return Values{finish(groupedProduct(weights, value)), key, value, stages[shown].to(type)};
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

Operators attentionOperators() {
  return {
      {"Attention", importAttention},
      {"LinearAttention", importLinearAttention},
      {"RotaryEmbedding", importRotaryEmbedding},
  };
}

} // namespace wherry::onnx_import
