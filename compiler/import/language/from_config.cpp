// A config.json, as transformers reads it. Keys that transformers does not read for these
// architectures change nothing there, and so nothing here. It leaves out values that equal its
// defaults, which is why those are here too.
#include "base/error.h"
#include "compiler/import/language/description.h"
#include "compiler/import/language/language_model.h"

#include <cmath>

namespace wherry::language {
namespace {

/// 0 stands for a size that follows from the others.
struct Defaults {
  std::string_view architecture;
  int64_t vocabulary, width, feedWidth, layers, heads, keyHeads, headWidth, context, window;
  double epsilon = 1e-6, base = 1e4;
  bool tied = false;
};

constexpr Defaults kDefaults[] = {
    {"llama", 32000, 4096, 11008, 32, 32, 0, 0, 2048, 0},
    {"qwen2", 151936, 4096, 22016, 32, 32, 32, 0, 32768, 4096},
    {"qwen3", 151936, 4096, 22016, 32, 32, 32, 128, 32768, 4096},
    {"gemma3", 262208, 2304, 9216, 26, 8, 4, 256, 131072, 4096, 1e-6, 1e6, true},
    {"phi3", 32064, 3072, 8192, 32, 32, 0, 0, 4096, 0, 1e-5},
};

Names namesOf(const Architecture& architecture, const Checkpoint& weights) {
  // A model that also sees pictures keeps its language model under a name that has changed.
  std::string body = "model.", head = "lm_head";
  for (const char* other : {"language_model.model.", "model.language_model."})
    if (weights.has(format("{}embed_tokens.weight", other)))
      body = other;
  if (body.starts_with("language_model."))
    head = "language_model." + head;
  return {.embedding = body + "embed_tokens",
          .finalNorm = body + "norm",
          .head = head,
          .layer = body + "layers.",
          .attentionNorm = "input_layernorm",
          .query = "self_attn.q_proj",
          .key = "self_attn.k_proj",
          .value = "self_attn.v_proj",
          .queryKeyValue = "self_attn.qkv_proj",
          .queryNorm = "self_attn.q_norm",
          .keyNorm = "self_attn.k_norm",
          .output = "self_attn.o_proj",
          .outputNorm = "post_attention_layernorm",
          .feedNorm = architecture.normalizesResults ? "pre_feedforward_layernorm"
                                                     : "post_attention_layernorm",
          .gate = "mlp.gate_proj",
          .up = "mlp.up_proj",
          .gateUp = "mlp.gate_up_proj",
          .down = "mlp.down_proj",
          .downNorm = "post_feedforward_layernorm"};
}

void stretchByYarn(Rotary& rotary, const Settings& rope, double factor, int64_t original) {
  rotary.stretchByPairs(factor, rope.positive("beta_slow", 1), rope.positive("beta_fast", 32),
                        original, rope.flag("truncate", true));
  double over = rope.real("mscale", 0), under = rope.real("mscale_all_dim", 0);
  rotary.gain = rope.positive(
      "attention_factor", over != 0 && under != 0 ? yarnGain(factor, over) / yarnGain(factor, under)
                                                  : yarnGain(factor));
}

/// `rope` holds the scheme's own settings, and `base` serves if it has none.
Rotary rotaryOf(const Settings& config, const Settings& rope, double base, const Description& d) {
  double share =
      rope.positive("partial_rotary_factor", config.positive("partial_rotary_factor", 1));
  // Only Phi-3's attention can leave some of a head's features alone.
  if (share > 1 || (share < 1 && d.architecture.name != "phi3"))
    (rope.has("partial_rotary_factor") ? rope : config).refuse("partial_rotary_factor");
  Rotary rotary(rope.positive("rope_theta", base), static_cast<int64_t>(d.headWidth * share));

  std::string kind = rope.text("rope_type", rope.text("type", "default"));
  const char* key = "original_max_position_embeddings";
  int64_t original = rope.integer(key, 2, kLongestContext, std::max<int64_t>(d.context, 2));
  if (d.architecture.name == "phi3") {
    kind = kind == "su" || kind == "yarn" ? "longrope" : kind;
    original = 4096;
  }
  original = config.integer(key, 2, kLongestContext, original);
  double stretch = static_cast<double>(d.context) / original;

  if (kind == "linear") {
    rotary.slowDown(rope.positive("factor"));
  } else if (kind == "llama3") {
    rotary.stretchByTurns(rope.positive("factor"), rope.positive("low_freq_factor"),
                          rope.positive("high_freq_factor"), original);
  } else if (kind == "yarn") {
    stretchByYarn(rotary, rope, rope.positive("factor", stretch), original);
  } else if (kind == "longrope") {
    rotary.chooseByContext(rope.reals("short_factor"), rope.reals("long_factor"), original);
    double factor = std::max(rope.positive("factor", stretch), 1.0);
    rotary.gain =
        rope.positive("attention_factor", std::sqrt(1 + std::log(factor) / std::log(original)));
  } else if (kind != "default") {
    rope.refuse(rope.has("rope_type") ? "rope_type" : "type",
                "default, linear, llama3, yarn and longrope");
  }
  rope.ignore("finetuned");
  rope.requireAllRead();
  return rotary;
}

void readRotaries(const Settings& config, double usualBase, Description& d) {
  Settings older = config.under("rope_scaling."), rope = config.under("rope_parameters.");
  double base = config.positive("rope_theta", usualBase);
  if (d.architecture.windowPeriod == 0) {
    d.rotary = d.windowRotary = rotaryOf(config, older.empty() ? rope : older, base, d);
    return;
  }
  d.rotary = rotaryOf(config, older.empty() ? rope.under("full_attention.") : older, base, d);
  d.windowRotary = rotaryOf(config, rope.under("sliding_attention."),
                            config.positive("rope_local_base_freq", 1e4), d);
  rope.requireAllRead();
}

std::vector<int64_t> windowsOf(const Settings& config, const Defaults& usual, int64_t layers,
                               const Architecture& architecture) {
  bool isQwen = architecture.name.starts_with("qwen");
  if (architecture.name == "llama" || (isQwen && !config.flag("use_sliding_window", false)))
    return periodicWindows(layers, 0, 0);
  int64_t window = config.integer("sliding_window", 0, kLongestContext,
                                  config.isNull("sliding_window") ? 0 : usual.window);
  if (architecture.name == "phi3")
    return periodicWindows(layers, window, 0);

  std::vector<int64_t> windows;
  for (const std::string& type : config.texts("layer_types")) {
    if (type != "full_attention" && (type != "sliding_attention" || window == 0))
      config.refuse("layer_types", "full_attention, and sliding_attention with a sliding_window");
    windows.push_back(type == "full_attention" ? 0 : window);
  }
  if (!windows.empty() && std::ssize(windows) != layers)
    throw Error(format("its layer_types has {} entries, for {} layers", windows.size(), layers));
  if (!windows.empty())
    return windows;
  if (!isQwen)
    return periodicWindows(
        layers, window,
        config.integer("sliding_window_pattern", 1, kMostLayers, architecture.windowPeriod));
  windows.resize(std::min(config.integer("max_window_layers", 0, kMostLayers, 28), layers));
  windows.resize(layers, window);
  return windows;
}

std::set<std::string> biasedOf(const Settings& config, const Description& d) {
  const Names& names = d.names;
  std::string_view name = d.architecture.name;
  std::set<std::string> biased;
  if (name == "qwen2")
    biased = {names.query, names.key, names.value};
  else if (name != "phi3" && config.flag("attention_bias", false))
    biased = {names.query, names.key, names.value, names.output};
  if (name == "llama" && config.flag("mlp_bias", false))
    biased.insert({names.gate, names.up, names.down});
  return biased;
}

void readGemma(const Settings& config, Description& d) {
  d.normOffset = 1;
  d.queryScale = 1 / std::sqrt(config.positive("query_pre_attn_scalar", 256));
  d.logitCap =
      config.has("final_logit_softcapping") ? config.positive("final_logit_softcapping") : 0;
  // Gemma 3 has no such cap, and its implementations differ on what to do with one.
  if (config.has("attn_logit_softcapping"))
    config.refuse("attn_logit_softcapping");
  if (config.flag("use_bidirectional_attention", false))
    config.refuse("use_bidirectional_attention");
}

void refuseOtherModels(const Settings& config) {
  if (!config.under("quantization_config.").empty())
    throw Error(
        format("its weights are quantised by {}, which is not supported",
               quote(config.text("quantization_config.quant_method", "quantization_config"))),
        "use the model's own folder, or a GGUF file of it");
  if (!config.under("per_layer_config.").empty())
    config.refuse("per_layer_config");
  if (!config.flag("is_causal", true))
    config.refuse("is_causal");
  for (const std::string& head : config.texts("architectures"))
    if (!head.ends_with("ForCausalLM") && !head.ends_with("ForConditionalGeneration"))
      throw Error(format("it is a {}, which does not predict the next token", quote(head)),
                  "export it to ONNX");
}

} // namespace

Description describeConfig(const Settings& whole, Checkpoint& weights) {
  refuseOtherModels(whole);
  std::string type = whole.text("model_type");
  Settings config = type == "gemma3" ? whole.under("text_config.") : whole;
  Description d{.architecture = architectureNamed(type == "gemma3_text" ? "gemma3" : type)};
  bool isGemma = d.architecture.name == "gemma3";
  const Defaults& usual =
      *std::ranges::find(kDefaults, d.architecture.name, &Defaults::architecture);

  d.names = namesOf(d.architecture, weights);
  d.vocabulary = config.integer("vocab_size", 1, kWidest, usual.vocabulary);
  d.width = config.integer("hidden_size", 1, kWidest, usual.width);
  d.feedWidth = config.integer("intermediate_size", 1, kWidest, usual.feedWidth);
  d.heads = config.integer("num_attention_heads", 1, kMostHeads, usual.heads);
  bool usualKeyHeads = usual.keyHeads != 0 && !config.isNull("num_key_value_heads");
  d.keyHeads = config.integer("num_key_value_heads", 1, kMostHeads,
                              usualKeyHeads ? usual.keyHeads : d.heads);
  d.headWidth = config.integer("head_dim", 2, kWidestHead,
                               usual.headWidth != 0 ? usual.headWidth : d.width / d.heads);
  d.context = config.integer("max_position_embeddings", 1, kLongestContext, usual.context);
  d.epsilon = config.positive("rms_norm_eps", usual.epsilon);
  d.windows =
      windowsOf(config, usual, config.integer("num_hidden_layers", 1, kMostLayers, usual.layers),
                d.architecture);
  readRotaries(config, usual.base, d);
  d.biased = biasedOf(config, d);
  if (isGemma)
    readGemma(config, d);

  const char* key = isGemma ? "hidden_activation" : "hidden_act";
  std::optional<Activation> activation =
      activationNamed(config.text(key, std::string(d.architecture.activation)));
  if (!activation)
    config.refuse(key, "silu, gelu, gelu_pytorch_tanh and relu");
  d.activation = *activation;

  // A head that is stored though it is said to be tied is used, unless it is a mere copy.
  std::string head = d.names.head + ".weight";
  if (whole.flag("tie_word_embeddings", usual.tied) &&
      (!weights.has(head) ||
       std::ranges::equal(weights.stored(head).bytes,
                          weights.stored(d.names.embedding + ".weight").bytes)))
    d.names.head = d.names.embedding;
  weights.ignore([&](std::string_view name) {
    if (name == head || name.ends_with("rotary_emb.inv_freq"))
      return true;
    name.remove_prefix(name.starts_with("model.") ? 6 : 0);
    return type == "gemma3" &&
           (name.starts_with("vision_tower.") || name.starts_with("multi_modal_projector."));
  });
  return d;
}

} // namespace wherry::language
