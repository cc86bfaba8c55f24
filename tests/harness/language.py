"""Small seeded language models, as Hugging Face folders and as GGUF files."""

import json
from dataclasses import dataclass

import gguf
import numpy as np
from safetensors.numpy import save_file

from harness.language_reference import frequencies, head_width, logits_of

SIZES = {
    "vocab_size": 80,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "rms_norm_eps": 1e-3,
    "rope_theta": 100.0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": None,
}
GEMMA = {
    "model_type": "gemma3_text",
    "head_dim": 32,
    "query_pre_attn_scalar": 32,
    "sliding_window": 5,
    "rope_local_base_freq": 30.0,
    "tie_word_embeddings": True,
}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LONGROPE = {
    "type": "longrope",
    "short_factor": [1.0, 1.2, 1.4, 1.6, 1.8, 2.0],
    "long_factor": [1.5, 2.0, 3.0, 4.0, 6.0, 8.0],
}

# Each has settings that a published model of its architecture has, at sizes where they matter.
CONFIGS = {
    "llama": {
        "model_type": "llama",
        "tie_word_embeddings": True,
        "rope_scaling": {**LLAMA3, "original_max_position_embeddings": 32},
    },
    "qwen2": {
        "model_type": "qwen2",
        "sliding_window": 3,
        "use_sliding_window": False,
        "rope_scaling": {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 48},
    },
    "qwen3": {"model_type": "qwen3", "head_dim": 32, "num_key_value_heads": 1},
    "gemma3": {
        **GEMMA,
        "sliding_window_pattern": 2,
        "final_logit_softcapping": 3.0,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
    "phi3": {
        "model_type": "phi3",
        "partial_rotary_factor": 0.75,
        "sliding_window": 7,
        "original_max_position_embeddings": 24,
        "rope_scaling": LONGROPE,
    },
    "llama_with_biases": {
        "model_type": "llama",
        "attention_bias": True,
        "mlp_bias": True,
        "num_key_value_heads": 4,
        "head_dim": 24,
        "rope_scaling": {"type": "linear", "factor": 3.0},
    },
    "gemma3_of_six_layers": {**GEMMA, "num_hidden_layers": 6},
}

# GGUF has no keys for what these set.
FOLDER_CONFIGS = {
    "qwen2_with_windows": {
        "model_type": "qwen2",
        "use_sliding_window": True,
        "sliding_window": 4,
        "max_window_layers": 1,
        "hidden_act": "gelu",
    },
    "qwen3_with_listed_windows": {
        "model_type": "qwen3",
        "head_dim": 16,
        "attention_bias": True,
        "use_sliding_window": True,
        "sliding_window": 4,
        "layer_types": ["sliding_attention", "full_attention"],
        "rope_scaling": {
            "rope_type": "yarn",
            "factor": 6.0,
            "beta_fast": 4.0,
            "beta_slow": 0.5,
            "mscale": 2.0,
            "mscale_all_dim": 0.5,
            "truncate": False,
        },
    },
    "gemma3_with_its_own_scale": {
        **GEMMA,
        "query_pre_attn_scalar": 12,
        "layer_types": ["full_attention", "sliding_attention"],
    },
}

TOKENS = np.random.default_rng(0).integers(0, SIZES["vocab_size"], 20, dtype=np.int32)


def layer_shapes(config):
    """The shape of each of a layer's tensors."""
    kind, width, feed = config["model_type"], config["hidden_size"], config["intermediate_size"]
    head = head_width(config)
    whole, shared = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    rows = {"self_attn.qkv_proj": whole + 2 * shared, "mlp.gate_up_proj": 2 * feed}
    if kind != "phi3":
        rows = {"self_attn.q_proj": whole, "self_attn.k_proj": shared, "self_attn.v_proj": shared}
        rows |= {"mlp.gate_proj": feed, "mlp.up_proj": feed}
    matrices = {name: (count, width) for name, count in rows.items()}
    matrices |= {"self_attn.o_proj": (width, whole), "mlp.down_proj": (width, feed)}
    shapes = {f"{name}.weight": shape for name, shape in matrices.items()}
    for name, shape in matrices.items():
        of_qwen = kind == "qwen2" and name[-6:] in ("q_proj", "k_proj", "v_proj")
        if of_qwen or config.get("mlp_bias" if name.startswith("mlp") else "attention_bias"):
            shapes[f"{name}.bias"] = shape[:1]
    norms = ["input", "post_attention"]
    norms += ["pre_feedforward", "post_feedforward"] if kind == "gemma3_text" else []
    shapes |= {f"{name}_layernorm.weight": (width,) for name in norms}
    if kind in ("qwen3", "gemma3_text"):
        shapes |= {f"self_attn.{name}_norm.weight": (head,) for name in "qk"}
    return shapes


def seeded_weights(config):
    table = config["vocab_size"], config["hidden_size"]
    shapes = {"model.embed_tokens.weight": table, "model.norm.weight": table[1:]}
    if not config.get("tie_word_embeddings"):
        shapes["lm_head.weight"] = table
    for layer in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{layer}.{k}": v for k, v in layer_shapes(config).items()}
    random, weights = np.random.default_rng(1), {}
    for name, shape in shapes.items():
        scale = 1.5 * shape[1] ** -0.5 if len(shape) == 2 else 0.3
        centre = name.endswith("norm.weight") and config["model_type"] != "gemma3_text"
        weights[name] = (centre + scale * random.standard_normal(shape)).astype(np.float32)
    return weights


@dataclass
class Model:
    config: dict
    weights: dict

    @classmethod
    def seeded(cls, name, **changes):
        config = SIZES | (CONFIGS | FOLDER_CONFIGS)[name] | changes
        return cls(config, seeded_weights(config))

    def rounded(self, dtype):
        return Model(self.config, {k: v.astype(dtype) for k, v in self.weights.items()})

    def logits(self, tokens=TOKENS, **options):
        return logits_of(self.config, self.weights, tokens, **options)

    def write_folder(self, folder, shards=1):
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps(self.config))
        files = [f"model-{n + 1:05}-of-{shards:05}.safetensors" for n in range(shards)]
        files = files if shards > 1 else ["model.safetensors"]
        homes = {name: files[at % shards] for at, name in enumerate(self.weights)}
        for file in files:
            own = {name: self.weights[name] for name in homes if homes[name] == file}
            save_file(own, folder / file, {"format": "pt"})
        if shards > 1:
            index = {"metadata": {}, "weight_map": homes}
            (folder / "model.safetensors.index.json").write_text(json.dumps(index))
        return folder

    def write_gguf(self, path, encode=lambda name, matrix: (matrix, None), edit=lambda out: None):
        """As llama.cpp's converter does. `encode` gives a matrix's data and its type."""
        architecture = self.config["model_type"].removesuffix("_text")
        out = gguf.GGUFWriter(path, architecture)
        add_sizes(out, self.config)
        add_rotary(out, self.config)
        names = gguf.get_tensor_name_map(
            gguf.MODEL_ARCH[architecture.upper()], self.config["num_hidden_layers"]
        )
        for name, weight in self.weights.items():
            if architecture == "llama" and name.split(".")[-2] in ("q_proj", "k_proj"):
                halves = weight.reshape(-1, 2, head_width(self.config) // 2, *weight.shape[1:])
                weight = halves.swapaxes(1, 2).reshape(weight.shape)
            if architecture == "gemma3" and name.endswith("norm.weight"):
                weight = weight + 1
            name = names.get_name(name, try_suffixes=(".weight", ".bias"))
            data, kind = encode(name, weight) if weight.ndim == 2 else (np.float32(weight), None)
            out.add_tensor(name, data, raw_dtype=kind)
        edit(out)
        return finish_gguf(out, path)


def finish_gguf(out, path):
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    return path


def add_sizes(out, config):
    out.add_tokenizer_model("none")
    out.add_vocab_size(config["vocab_size"])
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    if "head_dim" in config:
        out.add_key_length(config["head_dim"])
        out.add_value_length(config["head_dim"])
    if config.get("use_sliding_window", "sliding_window" in config):
        out.add_sliding_window(config["sliding_window"])
    if "sliding_window_pattern" in config:
        out.add_sliding_window_pattern(config["sliding_window_pattern"])
    if "final_logit_softcapping" in config:
        out.add_final_logit_softcapping(config["final_logit_softcapping"])


def add_rotary(out, config):
    scaling = config.get("rope_scaling", {})
    kind = scaling.get("rope_type", scaling.get("type"))
    turned, gain = frequencies(config, config["rope_theta"], scaling, 0)
    out.add_rope_freq_base(config["rope_theta"])
    out.add_rope_dimension_count(2 * len(turned))
    if "rope_local_base_freq" in config:
        out.add_rope_freq_base_swa(config["rope_local_base_freq"])
    if kind in ("linear", "yarn"):
        out.add_rope_scaling_type(gguf.RopeScalingType(kind))
        out.add_rope_scaling_factor(scaling["factor"])
    if kind in ("yarn", "longrope"):
        out.add_rope_scaling_orig_ctx_len((scaling | config)["original_max_position_embeddings"])
    if kind == "llama3":
        plain = frequencies(config, config["rope_theta"], {}, 0)[0]
        out.add_tensor("rope_freqs.weight", np.float32(plain / turned))
    if kind == "longrope":
        out.add_rope_scaling_attn_factors(gain)
        for length in "short", "long":
            out.add_tensor(f"rope_factors_{length}.weight", np.float32(scaling[f"{length}_factor"]))


# Where each type of block has its float16 factors.
FACTORS = {
    "Q4_0": [0],
    "Q4_1": [0, 2],
    "Q5_0": [0],
    "Q5_1": [0, 2],
    "Q8_0": [0],
    "Q4_K": [0, 2],
    "Q5_K": [0, 2],
    "Q6_K": [208],
    "IQ4_NL": [0],
    "IQ4_XS": [0],
}


def random_blocks(name, shape, seed=0):
    """The data and the type of a matrix in which every bit but the factors' is random."""
    kind = gguf.GGMLQuantizationType[name]
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    random = np.random.default_rng([seed, kind.value])
    blocks = random.integers(0, 256, (shape[0] * shape[1] // elements, size), np.uint8)
    for at in FACTORS[name]:
        factors = random.uniform(0.01, 0.02, (len(blocks), 1)) * random.choice(
            [-1, 1], (len(blocks), 1)
        )
        blocks[:, at : at + 2] = factors.astype(np.float16).view(np.uint8)
    return blocks.reshape(shape[0], -1), kind


def transparent(layers, width=512, vocabulary=512):
    """Its tokens are the unit vectors, and pass through every layer and normalisation unchanged."""
    sizes = {
        "vocab_size": vocabulary,
        "hidden_size": width,
        "intermediate_size": 32,
        "head_dim": 16,
    }
    model = Model.seeded(
        "llama",
        **sizes,
        num_hidden_layers=layers,
        num_attention_heads=2,
        max_position_embeddings=512,
        rms_norm_eps=2.0**60,
    )
    for name, weight in model.weights.items():
        weight[...] = 2.0**30 if name.endswith("norm.weight") else 0
    model.weights["model.embed_tokens.weight"] = np.eye(vocabulary, width, dtype=np.float32)
    return model


def scores(wherry, model, *flags, tokens=TOKENS):
    """The logits after each token, and the states after the last."""
    return wherry.run(model, {"tokens": tokens}, "--method", "score", *flags)


def stepped(wherry, module, *flags, tokens=TOKENS, ends=(9, 17, 18, 19, 20)):
    """The rows of the logits that a prompt in two parts and then single tokens give, and those."""
    state, rows = {}, []
    for start, end in zip([0, *ends], ends, strict=False):
        method = "decode" if end - start == 1 else "prefill"
        made = wherry.run(
            module, {"tokens": tokens[start:end], **state}, "--method", method, *flags
        )
        rows.append(made.pop("logits"))
        state = {name.removeprefix("next_"): value for name, value in made.items()}
    return np.array(ends) - 1, np.stack(rows)


def assert_logits_match(actual, expected, tolerance=2e-3):
    """Keys and values are kept in float16, which is what the tolerance allows for."""
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())
