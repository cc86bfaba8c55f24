// A GGUF file's metadata. Its converter has already added 1 to Gemma's normalisations, and has put
// the rows of llama's queries and keys in the order in which neighbours are rotated together.
#include "base/error.h"
#include "compiler/import/language/description.h"
#include "compiler/import/language/language_model.h"
#include "io/gguf.h"

#include <cmath>

namespace wherry::language {
namespace {

Names namesOf(const Checkpoint& weights) {
  return {.embedding = "token_embd",
          .finalNorm = "output_norm",
          .head = weights.has("output.weight") ? "output" : "token_embd",
          .layer = "blk.",
          .attentionNorm = "attn_norm",
          .query = "attn_q",
          .key = "attn_k",
          .value = "attn_v",
          .queryKeyValue = "attn_qkv",
          .queryNorm = "attn_q_norm",
          .keyNorm = "attn_k_norm",
          .output = "attn_output",
          .outputNorm = "post_attention_norm",
          .feedNorm = "ffn_norm",
          .gate = "ffn_gate",
          .up = "ffn_up",
          .gateUp = "ffn_up",
          .down = "ffn_down",
          .downNorm = "post_ffw_norm"};
}

/// Llama 3's scheme and LongRoPE have become tensors of factors.
Rotary rotaryOf(const Settings& rope, int64_t features, int64_t context, Checkpoint& weights) {
  Rotary rotary(rope.positive("freq_base", 1e4), features);
  Settings scaling = rope.under("scaling.");
  int64_t original = scaling.integer("original_context_length", 1, kLongestContext, context);
  double factor = scaling.real("factor", rope.real("scale_linear", 0));
  factor = factor == 0 ? 1 : factor;
  std::string kind = scaling.text("type", "linear");
  if (kind == "linear") {
    rotary.slowDown(factor);
  } else if (kind == "yarn" && factor > 0) {
    rotary.stretchByPairs(factor, scaling.positive("yarn_beta_slow", 1),
                          scaling.positive("yarn_beta_fast", 32), original, /*whole=*/true);
    rotary.gain = scaling.positive("yarn_attn_factor", yarnGain(factor));
  } else if (kind != "none" && kind != "longrope") {
    scaling.refuse("type", "none, linear, yarn and longrope");
  }
  rotary.gain *= scaling.positive("attn_factor", 1);
  scaling.ignore("finetuned");

  auto factors = [&](const char* name) { return weights.floats(name, {features / 2}).toDoubles(); };
  if (weights.has("rope_freqs.weight"))
    rotary.slowDown(factors("rope_freqs.weight"));
  if (kind == "longrope" || weights.has("rope_factors_long.weight"))
    rotary.chooseByContext(factors("rope_factors_short.weight"),
                           factors("rope_factors_long.weight"), original);
  return rotary;
}

void readAttention(const Settings& settings, int64_t layers, Checkpoint& weights, Description& d) {
  Settings attention = settings.under("attention."), rope = settings.under("rope.");
  d.heads = attention.integer("head_count", 1, kMostHeads);
  d.keyHeads = attention.integer("head_count_kv", 1, kMostHeads, d.heads);
  d.headWidth = attention.integer("key_length", 2, kWidestHead, d.width / d.heads);
  if (attention.integer("value_length", 1, kWidestHead, d.headWidth) != d.headWidth)
    attention.refuse("value_length", "only keys and values of one width");
  if (!attention.flag("causal", true))
    attention.refuse("causal");
  d.epsilon = attention.positive("layer_norm_rms_epsilon");
  // No layer of these architectures takes away a mean.
  attention.ignore("layer_norm_epsilon");

  int64_t features = rope.integer("dimension_count", 2, d.headWidth, d.headWidth);
  d.rotary = d.windowRotary = rotaryOf(rope, features, d.context, weights);
  d.rotatesNeighbours = d.architecture.name == "llama";
  int64_t period = d.architecture.windowPeriod;
  if (period != 0) {
    period = attention.integer("sliding_window_pattern", 0, kMostLayers, period);
    d.windowRotary = Rotary(rope.positive("freq_base_swa", 1e4), features);
  }
  // Which of Qwen's layers would have the window is not stored.
  int64_t window = d.architecture.name.starts_with("qwen")
                       ? 0
                       : attention.integer("sliding_window", 0, kLongestContext, 0);
  d.windows = periodicWindows(layers, window, period);
}

} // namespace

Description describeGguf(const GgufFile& file, Checkpoint& weights) {
  if (const GgufValue* parts = file.find("split.count"); parts && parts->integer() > 1)
    throw Error(format("it is one of {} parts of a model", parts->integer()),
                "join them with `llama-gguf-split --merge`");
  Settings general = Settings::fromGguf(file, "general.");
  if (std::string type = general.text("type", "model"); type != "model")
    throw Error(format("it holds no model, but is of the type {}", quote(type)),
                "give the model's own file, with any adapter merged into it");
  Description d{.architecture = architectureNamed(general.text("architecture")),
                .names = namesOf(weights)};
  Settings settings = Settings::fromGguf(file, format("{}.", d.architecture.name));
  for (const char* key : {"expert_count", "expert_used_count"})
    if (settings.real(key, 0) != 0)
      settings.refuse(key);

  const Dims& table = weights.stored("token_embd.weight").dims;
  d.vocabulary = settings.integer("vocab_size", 1, kWidest, table.empty() ? 1 : table[0]);
  d.width = settings.integer("embedding_length", 1, kWidest);
  d.feedWidth = settings.integer("feed_forward_length", 1, kWidest);
  d.context = settings.integer("context_length", 1, kLongestContext);
  d.activation = activationNamed(d.architecture.activation).value();
  int64_t layers = settings.integer("block_count", 1, kMostLayers);
  readAttention(settings, layers, weights, d);
  if (d.architecture.name == "gemma3") {
    d.logitCap = settings.real("final_logit_softcapping", 0);
    // The scale is not stored. The model of 27 billion weights, and 62 layers, alone has another.
    d.queryScale = layers == 62 ? std::sqrt(static_cast<double>(d.heads) / d.width) : 0;
  }
  settings.ignore("tensor_data_layout");
  settings.requireAllRead();

  const Names& names = d.names;
  for (const std::string& name : {names.query, names.key, names.value, names.queryKeyValue,
                                  names.output, names.gate, names.up, names.down})
    if (weights.has(format("blk.0.{}.bias", name)))
      d.biased.insert(name);
  return d;
}

} // namespace wherry::language
