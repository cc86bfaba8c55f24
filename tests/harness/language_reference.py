"""A language model's forward pass in NumPy's float64, from its config.json and its weights.

`make test-models` holds it to transformers."""

import numpy as np
from scipy.special import erf, expit, softmax

ACTIVATIONS = {
    "silu": lambda x: x * expit(x),
    "gelu": lambda x: x * (1 + erf(x / np.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2,
}


def head_width(config):
    return config.get("head_dim", config["hidden_size"] // config["num_attention_heads"])


def frequencies(config, base, scaling, length):
    """The angle by which a position turns each pair, and the gain of the sines and cosines."""
    count = int(head_width(config) * config.get("partial_rotary_factor", 1))
    plain = base ** -(np.arange(0, count, 2) / count)
    longest = config["max_position_embeddings"]
    original = (scaling | config).get("original_max_position_embeddings", longest)
    factor = scaling.get("factor", longest / original)
    match scaling.get("rope_type", scaling.get("type")):
        case "linear":
            return plain / factor, 1
        case "llama3":
            limits = scaling["low_freq_factor"], scaling["high_freq_factor"]
            return plain * np.interp(original * plain / (2 * np.pi), limits, [1 / factor, 1]), 1
        case "yarn":
            turns = np.array([scaling.get("beta_fast", 32), scaling.get("beta_slow", 1)])
            low, high = count * np.log(original / (turns * 2 * np.pi)) / (2 * np.log(base))
            if scaling.get("truncate", True):
                low, high = np.floor(low), np.ceil(high)
            limits = max(low, 0), min(high, count - 1)
            weights = np.array([scaling.get("mscale", 1), scaling.get("mscale_all_dim", 0)])
            over, under = 1 + 0.1 * weights * np.log(factor)
            return plain * np.interp(np.arange(count // 2), limits, [1, 1 / factor]), over / under
        case "longrope":
            factors = scaling["long_factor" if length > original else "short_factor"]
            return plain / factors, np.sqrt(1 + np.log(factor) / np.log(original))
    return plain, 1


def window_of(config, layer):
    if "layer_types" in config:
        slides = config["layer_types"][layer] == "sliding_attention"
    elif config["model_type"] == "gemma3_text":
        slides = (layer + 1) % config.get("sliding_window_pattern", 6)
    else:
        slides = config.get("use_sliding_window", True) and layer >= config.get(
            "max_window_layers", 0
        )
    return config.get("sliding_window") if slides else None


def logits_of(config, weights, tokens, context=None):
    """Those after each token. `context` picks LongRoPE's factors in place of their number."""
    is_gemma, width = config["model_type"] == "gemma3_text", head_width(config)
    heads, key_heads = config["num_attention_heads"], config["num_key_value_heads"]
    weights = {name: value.astype(np.float64) for name, value in weights.items()}
    positions = np.arange(len(tokens))

    def norm(x, name):
        scale = np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"])
        return x / scale * (weights[f"{name}.weight"] + is_gemma)

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def rotated(x, window):
        base, scaling = config["rope_theta"], config.get("rope_scaling", {})
        if is_gemma and window:
            base, scaling = config["rope_local_base_freq"], {}
        rates, gain = frequencies(config, base, scaling, context or len(tokens))
        first, second, rest = np.split(x, [len(rates), 2 * len(rates)], -1)
        turned = (first + 1j * second) * gain * np.exp(1j * positions[:, None] * rates)
        return np.concatenate([turned.real, turned.imag, rest], -1)

    def attention(x, name, window):
        parts = ["qkv"] if config["model_type"] == "phi3" else "qkv"
        joined = np.concatenate([linear(x, f"{name}.{part}_proj") for part in parts], -1)
        q, k, v = np.split(joined.reshape(len(x), -1, width).swapaxes(0, 1), [heads, -key_heads])
        if f"{name}.q_norm.weight" in weights:
            q, k = norm(q, f"{name}.q_norm"), norm(k, f"{name}.k_norm")
        k, v = (part.repeat(heads // key_heads, 0) for part in (rotated(k, window), v))
        scores = rotated(q, window) @ k.mT / np.sqrt(config.get("query_pre_attn_scalar", width))
        behind = positions[:, None] - positions
        shares = softmax(
            np.where((behind >= 0) & (behind < (window or np.inf)), scores, -np.inf), -1
        )
        return linear((shares @ v).swapaxes(0, 1).reshape(len(x), -1), f"{name}.o_proj")

    def feed_forward(x, name):
        parts = ["gate_up"] if config["model_type"] == "phi3" else ["gate", "up"]
        gate, up = np.split(np.hstack([linear(x, f"{name}.{part}_proj") for part in parts]), 2, -1)
        activate = ACTIVATIONS["gelu_tanh" if is_gemma else config.get("hidden_act", "silu")]
        return linear(activate(gate) * up, f"{name}.down_proj")

    table = weights["model.embed_tokens.weight"]
    x = table[tokens] * (np.sqrt(config["hidden_size"]) if is_gemma else 1)
    for layer in range(config["num_hidden_layers"]):
        at = f"model.layers.{layer}"
        y = attention(norm(x, f"{at}.input_layernorm"), f"{at}.self_attn", window_of(config, layer))
        if is_gemma:
            x = x + norm(y, f"{at}.post_attention_layernorm")
            y = feed_forward(norm(x, f"{at}.pre_feedforward_layernorm"), f"{at}.mlp")
            x = x + norm(y, f"{at}.post_feedforward_layernorm")
        else:
            x = x + y
            x = x + feed_forward(norm(x, f"{at}.post_attention_layernorm"), f"{at}.mlp")
    logits = norm(x, "model.norm") @ weights.get("lm_head.weight", table).T
    cap = config.get("final_logit_softcapping")
    return cap * np.tanh(logits / cap) if cap else logits
