// The fused attention that ONNX Runtime's transformer optimiser writes.
#include "compiler/import/common/states.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/rewrite/builder/attention.h"

#include <cmath>

namespace wherry::onnx_import {
namespace {

/// Which keys a mask lets through. It holds their number for each item of the batch, or their ends
/// and then their starts, or else a flag for each key or for each query and key.
Expr allowedKeys(const Expr& mask, const Size& batch, const Size& length) {
  if (mask.rank() == 2 || mask.rank() == 3)
    return (mask.rank() == 2 ? mask.unsqueeze(1) : mask).unsqueeze(1) > 0;
  if (mask.rank() != 1)
    throw Error(format("a mask of shape {} is not supported", toString(mask.shape())));
  Expr keys = iota(mask.g(), length, mask.type());
  if (mask.count() == batch * 2 && batch != 0)
    return (keys < mask.slice(0, 0, batch).along(0, 4)) &
           (keys >= mask.slice(0, batch, batch).along(0, 4));
  mask.g().requireEqual(mask.count(), batch,
                        "its mask needs one length for each item of the batch");
  return keys < mask.along(0, 4);
}

/// Attention and MultiHeadAttention have their masks and biases at these inputs.
Expr attendMasked(Node& node, const Expr& query, const Expr& key, const Expr& value, size_t maskAt,
                  const Size& past) {
  Expr wide = query.widened();
  AttentionOptions options{.scale = node.real("scale", 0), .bias = node.optionalInput(5)};
  double penalty = node.real("mask_filter_value", -10000);
  if (Expr mask = node.optionalInput(maskAt)) {
    Expr own = select(allowedKeys(mask, query.size(0), key.size(2)), wide.like(0), penalty);
    options.bias = options.bias ? options.bias.to(wide.type()) + own : own;
  }
  if (node.flag("unidirectional")) {
    // The last query is taken for the newest token, and sees every key however many there are.
    Expr end = causalKeys(query, past).end;
    options.visible.end = select(equal(end, past + query.size(2)), key.size(2), end);
  }
  return mergeHeads(attend(wide, key, value, options)).to(query.type());
}

Results importAttention(Node& node) {
  node.refuseInputsFrom(6);
  node.integerIn("past_present_share_buffer", 0, 0, 0);
  node.integerIn("do_rotary", 0, 0, 0);
  node.ignore("rotary_embedding_dim");
  Expr x = node.ranked(0, 3), weights = node.ranked(1, 2);
  Expr bias = node.optionalShaped(2, {weights.size(1)});
  Shape widths(3, floorDiv(weights.size(1), 3));
  if (Dims given = node.integers("qkv_hidden_sizes", Dims()); !given.empty())
    widths.assign(given.begin(), given.end());
  checkLength("qkv_hidden_sizes", widths.size(), 3);
  node.g.requireEqual(widths[0] + widths[1] + widths[2], weights.size(1),
                      "its weights do not split into queries, keys and values");
  Expr past = node.optionalInput(4) ? node.ranked(4, 5) : Expr();
  if (past)
    node.g.requireEqual(past.size(0), 2, "its past must hold keys and values");

  Exprs parts;
  Size start = 0;
  for (const Size& width : widths) {
    node.g.requireAtLeast(width, 1, "a hidden size is not positive");
    Expr part = matmul(x, weights.slice(1, start, width));
    parts.push_back(
        splitHeads(bias ? part + bias.slice(0, start, width) : part, node.positive("num_heads")));
    start += width;
  }
  if (!past && !node.wantsOutput(1))
    return Values{attendMasked(node, parts[0], parts[1], parts[2], 3, 0)};
  Expr present = stack({parts[1], parts[2]}, 0);
  present = past ? concat({past, present}, 3) : present;
  return Values{
      attendMasked(node, parts[0], present.at(0, 0), present.at(0, 1), 3, past ? past.size(3) : 0),
      present};
}

/// Input number `at`, which with those after it may be a part of one [batch, sequence, heads,
/// parts, width].
Expr unpackedOperand(Node& node, size_t at) {
  for (size_t first = 0; first <= std::min<size_t>(at, 1); ++first)
    if (Expr all = node.input(first); all.rank() == 5) {
      node.g.requireEqual(all.size(3), int64_t(3 - first),
                          "its packed input has too few or too many parts");
      return all.at(3, int64_t(at - first))
          .reshape({all.size(0), all.size(1), all.size(2) * all.size(4)});
    }
  return node.ranked(at, 3);
}

Results importMultiHeadAttention(Node& node) {
  node.refuseInputsFrom(8);
  Size heads = node.positive("num_heads"), start = 0;
  Exprs parts;
  for (size_t at = 0; at < 3; ++at) {
    // The keys and values of cross-attention may come split into heads, with their bias added.
    if (at > 0 && node.optionalInput(at) && node.input(at).rank() == 4) {
      parts.push_back(node.input(at));
      continue;
    }
    Expr part = unpackedOperand(node, at);
    if (node.optionalInput(3)) {
      node.g.requireAtLeast(node.ranked(3, 1).count(), start + part.size(2), "its bias is short");
      part = part + node.input(3).slice(0, start, part.size(2));
      start += part.size(2);
    }
    part = splitHeads(part, heads);
    parts.push_back(at > 0 && node.optionalInput(5 + at) ? concat({node.ranked(5 + at, 4), part}, 2)
                                                         : part);
  }
  Size past = node.optionalInput(6) ? node.ranked(6, 4).size(2) : 0;
  return Values{attendMasked(node, parts[0], parts[1], parts[2], 4, past), parts[1], parts[2]};
}

/// `positions` are [batch, sequence], and the caches are the inputs from `cachesAt`.
Expr rotateAt(Node& node, const Expr& x, const Expr& positions, size_t cachesAt, bool interleaved) {
  Expr cosines = node.ranked(cachesAt, 2), sines = node.shaped(cachesAt + 1, cosines.shape());
  cosines = cosines.take(positions, 0).unsqueeze(1);
  return rotate(x, cosines, sines.take(positions, 0).unsqueeze(1), interleaved);
}

Value importRotaryEmbedding(Node& node) {
  node.integerIn("is_packed_batching", 0, 0, 0);
  // ONNX Runtime reads it and does not use it.
  node.ignore("scale");
  Expr x = node.input(0, 3), positions = node.indices(1);
  Size turned = node.ranked(2, 2).size(1) * 2, heads = node.integerIn("num_heads", 0, INT32_MAX, 0);
  if (int64_t given = node.integer("rotary_embedding_dim", 0))
    node.g.requireEqual(given, turned, "its caches do not fit rotary_embedding_dim");
  bool packed = x.rank() == 3;
  x = packed ? splitHeads(x, heads == 0 ? floorDiv(x.size(2), turned) : heads) : node.ranked(0, 4);
  // One position alone is that of the first token.
  positions = positions.rank() < 2 ? positions.reshape({1, 1}) + iota(node.g, x.size(2))
                                   : node.ranked(1, 2).to(DType::I64);
  Expr y = rotateAt(node, x, positions, 2, node.flag("interleaved"));
  return packed ? mergeHeads(y) : y;
}

/// Queries, keys and values, which may all come in the first input.
Exprs groupedOperands(Node& node) {
  Size heads = node.positive("num_heads"), shared = node.positive("kv_num_heads");
  if (node.optionalInput(1))
    return {splitHeads(node.ranked(0, 3), heads), splitHeads(node.ranked(1, 3), shared),
            splitHeads(node.ranked(2, 3), shared)};
  Expr all = splitHeads(node.ranked(0, 3), heads + shared * 2);
  return {all.slice(1, 0, heads), all.slice(1, heads, shared),
          all.slice(1, heads + shared, shared)};
}

// Each item of the batch has its own length, and its new keys go into the cache at that place.
Results importGroupQueryAttention(Node& node) {
  node.refuseInputsFrom(12);
  node.integerIn("qk_output", 0, 0, 0);
  node.integerIn("sliding_window_cache", 0, 0, 0);
  node.choice("k_quant_type", {"NONE"});
  node.choice("v_quant_type", {"NONE"});
  // These concern the inputs that are refused.
  for (const char* name :
       {"kv_cache_bit_width", "qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"})
    node.ignore(name);
  Exprs parts = groupedOperands(node);
  Size batch = parts[0].size(0), count = parts[0].size(2), total = node.count(6);
  Expr ends = node.input(5).to(DType::I32).reshape({batch, 1}) + 1;
  // A first prompt is padded at its end, so its lengths do not say where it starts.
  Expr isFirst = equal(ends.like(total), count), starts = select(isFirst, 0, ends - count);
  Size held = node.optionalInput(3) ? node.ranked(3, 4).size(2) : 0;
  bool appends =
      node.optionalInput(3) && total == held + count && sizesOf(node.input(5)) == Shape{total - 1};
  if (appends)
    starts = ends.like(held).reshape({1, 1});
  else
    node.g.require((starts >= 0) & (ends <= total), "a sequence's length is out of range");
  Expr places = starts + iota(node.g, count, DType::I32);
  bool interleaved = node.flag("rotary_interleaved");
  if (node.flag("do_rotary")) {
    Expr positions = places;
    if (node.optionalInput(9)) {
      // A first prompt counts on from the very first of the positions.
      Expr given = node.ranked(9, 2).to(DType::I64);
      positions = select(isFirst, given.fitted(0, 1).fitted(1, 1) + iota(node.g, count),
                         given.fitted(1, count));
    }
    for (Expr& x : llvm::drop_end(parts))
      x = rotateAt(node, x, positions, 7, interleaved);
  }

  // ONNX Runtime clears the rows past a sequence's end, unless past and present share a buffer, as
  // a state's do. Such a cache grows only if its length is free.
  bool shared = node.optionalInput(3) && isState(node.input(3));
  bool fixed = shared && held.isConstant() && held != 0;
  if (fixed)
    node.g.requireAtLeast(held, total, "its cache is full");
  Size room = fixed ? held : node.g.abbreviate(max(total, held));
  for (size_t at : {1, 2}) {
    Expr news = parts[at], past = node.optionalInput(2 + at) ? node.ranked(2 + at, 4) : Expr();
    news = past ? news.to(past.type()) : news;
    if (appends && past) {
      parts[at] = concat({past, news}, 2);
      continue;
    }
    auto zeros = [&](const Size& rows) {
      return news.filled({batch, news.size(1), rows, news.size(3)}, 0);
    };
    Expr cache;
    if (!past) {
      cache = zeros(room);
    } else if (shared) {
      node.g.requireEqual(past.size(2), held, "its keys and values differ in length");
      cache = room == held ? past : concat({past, zeros(room - held)}, 2);
    } else {
      Expr kept = iota(node.g, room, DType::I32).along(2, 4) < starts.along(0, 4);
      cache = select(kept, past.fitted(2, room), 0);
    }
    parts[at] = cache.scatter(places.reshape({batch, 1, count, 1}), news, 2);
  }

  AttentionOptions options{.scale = node.real("scale", 0), .softCap = node.real("softcap", 0)};
  options.visible = causalKeys(parts[0], starts.along(0, 4), node.integer("local_window_size", -1));
  if (!node.flag("causal", true))
    options.visible = {.end = ends.along(0, 4)};
  if (node.optionalInput(10))
    options.bias = node.ranked(10, 4).fitted(3, room);
  if (node.integer("smooth_softmax", 0) == 1)
    options.sinks = parts[0].like(0);
  if (Expr sinks = node.optionalShaped(11, {parts[0].size(1)}))
    options.sinks = sinks.along(1, 4);
  Expr y = attend(parts[0], parts[1], parts[2], options);
  return Values{mergeHeads(y).to(parts[0].type()), parts[1], parts[2]};
}

} // namespace

Operators microsoftAttentionOperators() {
  return {
      {"Attention", importAttention, kMicrosoft,
       "No shared cache buffer, built-in rotation, or mask of four dimensions."},
      {"GroupQueryAttention", importGroupQueryAttention, kMicrosoft,
       "No quantised or sliding cache, or built-in normalisation."},
      {"MultiHeadAttention", importMultiHeadAttention, kMicrosoft, "No shared cache buffer."},
      {"RotaryEmbedding", importRotaryEmbedding, kMicrosoft, "No packed batches."},
  };
}

} // namespace wherry::onnx_import
