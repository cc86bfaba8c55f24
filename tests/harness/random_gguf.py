"""Seeded products of GGUF's types, whose minimums and scales of scales no ONNX operator has.

A model's layers pass its embeddings on unchanged, so its logits are those times its head. They are
chosen as in random_blocks.py, so that rounding them to int8 loses nothing.
"""

import gguf
import numpy as np

from harness.dice import Dice
from harness.language import FACTORS, random_blocks, transparent
from harness.random_blocks import unroundable
from harness.random_models import RandomModel

# Neighbouring seeds take different paths: with minimums, with runs of 16, and through a table.
TYPES = ["Q4_K", "Q6_K", "IQ4_XS", "Q5_K", "Q4_1", "Q5_0", "IQ4_NL", "Q5_1", "Q8_0", "Q4_0"]


def head_of(dice, name, shape, extreme):
    """Extreme codes, scales and minimums are a whole row of one byte."""
    data, kind = random_blocks(name, shape, dice.seed)
    if extreme:
        blocks = data.reshape(shape[0], -1, gguf.GGML_QUANT_SIZES[kind][1])
        others = np.setdiff1d(range(blocks.shape[2]), np.add.outer(FACTORS[name], [0, 1]))
        blocks[..., others] = dice.random.choice([0xFF, 0xFF, 0x80, 0x7F, 0], (shape[0], 1, 1))
    return data, kind


def random_gguf(seed, folder):
    dice, name = Dice(seed), TYPES[seed % len(TYPES)]
    block = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]][0]
    depth = block * dice.pick([1, 2, 3] if block > 32 else [1, 2, 3, 5, 18])
    columns, extreme = dice.pick([3, 4, 8, 12, 17, 24, 32, 45, 70]), dice.chance(0.2)
    tokens = dice.random.integers(0, columns, dice.pick([1, 1, 2, 3, 4, 5, 6, 7, 13, 33]), np.int32)
    table = unroundable(dice.random, (columns, depth), extreme)
    head = head_of(dice, name, (columns, depth), extreme)

    model = transparent(1, depth, vocabulary=columns)
    model.weights["model.embed_tokens.weight"] = model.weights["lm_head.weight"] = table
    path = model.write_gguf(
        folder / "random.gguf", lambda tensor, x: head if tensor == "output.weight" else (x, None)
    )
    weights = np.float64(gguf.dequantize(*head))
    # Sums are of codes, before their zero points and minimums are taken off.
    largest = abs(weights).reshape(columns, -1, block).max(2).repeat(block, 1)
    due, terms = table[tokens] @ weights.T, abs(table[tokens]) @ (2 * largest.T)
    flags = "--method", "score", *(["--shape", f"tokens={len(tokens)}"] if dice.chance(0.5) else [])
    return RandomModel(
        path, [dice], {"tokens": tokens}, {"logits": (np.float32(due), 1e-6 * terms)}, flags
    )
