"""A language model runs whole on a phone's GPU."""

import gguf
import numpy as np
import pytest

from harness.language import Model, assert_logits_match, stepped
from harness.language_reference import frequencies

slow = pytest.mark.slow
ARCHITECTURES = [
    "gemma3",
    *(pytest.param(n, marks=slow) for n in ("llama", "qwen2", "qwen3", "phi3")),
]
LONG = 131_072


def left_on_cpu(gpu, module):
    return {
        (method, kernel["name"]): kernel["schedule"]
        for method in ("prefill", "decode")
        for kernel in gpu.wherry.json("inspect", module, "--method", method)["kernels"]
        if kernel["device"] != gpu.api
    }


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_no_layer_is_left_on_the_cpu(wherry, gpu, tmp_path, name):
    kind = gguf.GGMLQuantizationType.Q4_0
    file = Model.seeded(name, max_position_embeddings=LONG).write_gguf(
        tmp_path / "model.gguf", lambda _, matrix: (gguf.quantize(matrix, kind), kind)
    )
    wherry("compile", file, "-t", gpu.api, "--dim", f"past=0..{LONG}", "-o", tmp_path / "model.so")
    assert left_on_cpu(gpu, tmp_path / "model.so") == {}


@slow
def test_a_prompt_and_then_a_single_token(wherry, vulkan, tmp_path):
    model, module = Model.seeded("phi3"), tmp_path / "model.so"
    wherry("compile", model.write_folder(tmp_path / "phi3"), "-t", "vulkan", "-o", module)
    assert left_on_cpu(vulkan, module) == {}
    rows, logits = stepped(wherry, module, ends=(18, 19))
    assert_logits_match(logits, model.logits()[rows])


@slow
def test_keys_are_turned_exactly_at_the_end_of_a_long_context(wherry, gpu, tmp_path):
    """An angle is a product of float32, as in transformers. Its sine owes all the key's digits."""
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 1, "num_key_value_heads": 1}
    model = Model.seeded(
        "qwen2", **sizes, head_dim=16, max_position_embeddings=LONG, rope_scaling={}
    )
    config, weights = model.config, model.weights
    wherry("compile", model.write_folder(tmp_path / "m"), "-t", gpu.api, "-o", tmp_path / "m.so")
    cache = np.zeros((1, 1, LONG - 1, 16), np.float16)
    inputs = {"tokens": np.int32([7]), "key.0": cache, "value.0": cache}
    made = wherry.run(tmp_path / "m.so", inputs, "--method", "decode", env=gpu.env)

    x = np.float64(weights["model.embed_tokens.weight"][7])
    x *= weights["model.layers.0.input_layernorm.weight"] / np.sqrt(np.mean(x * x) + 1e-3)
    name = "model.layers.0.self_attn.k_proj"
    first, second = np.split(weights[f"{name}.weight"] @ x + weights[f"{name}.bias"], 2)
    rates = np.float32(frequencies(config, config["rope_theta"], {}, LONG)[0])
    due = (first + 1j * second) * np.exp(1j * np.float64(np.float32(LONG - 1) * rates))
    key = made["next_key.0"][0, 0, -1]
    np.testing.assert_allclose(key, np.concatenate([due.real, due.imag]), 2**-11, 1e-5)
