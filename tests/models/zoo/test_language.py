"""Trained transformers, each compiled once for inputs of every size."""

import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from harness.models import assert_outputs_match, normal, onnxruntime_runner


def test_minilm_at_several_lengths_and_batches(wherry, compiled):
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    module, peer, random = compiled(model), onnxruntime_runner(model), np.random.default_rng(0)
    for batch, length in (1, 1), (1, 7), (3, 16), (2, 33), (5, 50), (1, 128), (1, 512):
        used = np.linspace(length, 1, batch, dtype=np.int64)
        inputs = {
            "input_ids": random.integers(0, 30522, (batch, length)),
            "attention_mask": (np.arange(length) < used[:, None]).astype(np.int64),
            "token_type_ids": random.integers(0, 2, (batch, length)),
        }
        assert_outputs_match(wherry.run(module, inputs), peer(inputs))


def generate(run, tokens, mask, steps):
    """Greedy decoding. Yields each step's outputs, and feeds their cache to the next."""
    parts = [f"{layer}.{part}" for layer in range(6) for part in ("key", "value")]
    past = {f"past.{part}": np.zeros((len(tokens), 12, 0, 64), np.float32) for part in parts}
    for _ in range(steps):
        positions = (mask.cumsum(axis=1) - 1)[:, -tokens.shape[1] :]
        made = run({"input_ids": tokens, "attention_mask": mask, "position_ids": positions, **past})
        yield made
        tokens = made["logits"][:, -1:].argmax(axis=2)
        mask = np.pad(mask, [(0, 0), (0, 1)], constant_values=1)
        past = {f"past.{part}": made[f"present.{part}"] for part in parts}


def test_distilgpt2_generates_text_with_its_cache(wherry, compiled, exported, exporter):
    tokenizer = Path(hf_hub_download("distilbert/distilgpt2", "tokenizer.json"))
    numbers = json.loads(tokenizer.read_text())["model"]["vocab"]
    words = {number: word.replace("Ġ", " ") for word, number in numbers.items()}
    prompts = ["The Ġpresident Ġof Ġthe ĠUnited", "Once Ġupon Ġa Ġtime Ġthere"]
    tokens = np.array([[numbers[word] for word in prompt.split()] for prompt in prompts])
    mask = np.ones_like(tokens)

    model = exported("distilgpt2", exporter)
    module = compiled(model)
    ours = generate(lambda inputs: wherry.run(module, inputs), tokens, mask, 12)
    theirs = generate(onnxruntime_runner(model), tokens, mask, 12)
    text = ""
    for actual, expected in zip(ours, theirs, strict=True):
        assert_outputs_match(actual, expected)
        text += words[actual["logits"][0, -1].argmax()]
    assert text.startswith(" States")


def test_the_whisper_encoder(wherry, compiled, exported, exporter):
    model = exported("whisper_encoder", exporter)
    module, peer = compiled(model), onnxruntime_runner(model)
    for batch in 1, 2:
        inputs = {"features": 0.4 * normal(batch, 80, 3000)}
        assert_outputs_match(wherry.run(module, inputs), peer(inputs))
