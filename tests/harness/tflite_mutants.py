"""TFLite files that are well formed as FlatBuffers, but say something senseless."""

import random

import numpy as np

from harness import tflite_flex, tflite_mediapipe, tflite_signal, tflite_stablehlo
from harness.tflite_state import FAMILIES
from harness.tflite_table import CASES, IN_LITERT, model_of

INTEGERS = [-(2**31), -2, -1, 0, 0, 1, 1, 2, 3, 4, 5, 9, 127, 1000, 2**31 - 1]
FLOATS = [0.0, -1.0, 1e-38, 1e-9, 1e9, 1e38, np.inf, np.nan]


def single_cases():
    tables = [CASES, FAMILIES, IN_LITERT, tflite_signal.FAMILIES, tflite_stablehlo.IN_LITERT]
    tables += [module.IN_NUMPY for module in (tflite_flex, tflite_mediapipe, tflite_stablehlo)]
    return [case for families in tables for cases in families.values() for case in cases]


def originals():
    return (model_of([case])[0] for case in single_cases())


def fields_of(node):
    """Each container under `node`, with each of its keys."""
    container = vars(node) if hasattr(node, "Pack") else node
    for key in container if type(container) is dict else range(len(container)):
        value = container[key]
        if isinstance(value, np.ndarray) and key != "data":
            value = container[key] = value.tolist()
        if value is not None and not isinstance(value, str):
            yield container, key
        if hasattr(value, "Pack") or type(value) is list:
            yield from fields_of(value)


def mutate(value, chance):
    if isinstance(value, np.ndarray):  # A buffer, which may hold axes or sizes.
        words = np.resize(value, max(-(-len(value) // 4), 1) * 4).view(np.int32)
        words[chance.randrange(len(words))] = chance.choice(INTEGERS)
        return words.view(np.uint8)
    if type(value) is list:
        return chance.choice([[], value[1:], value[:-1], value + value[-1:], value[::-1]])
    if hasattr(value, "Pack"):
        return None
    if isinstance(value, bool):
        return not value
    return chance.choice(FLOATS if isinstance(value, float | np.floating) else INTEGERS)


def mutants(seed):
    chance, cases = random.Random(seed), single_cases()
    while True:
        model, _ = model_of([chance.choice(cases)])
        if chance.random() < 0.2:
            code = chance.choice(model.root.operatorCodes)
            code.builtinCode, code.deprecatedBuiltinCode = chance.randrange(210), 0
        for _ in range(chance.choice([1, 1, 2, 3])):
            container, key = chance.choice(list(fields_of(model.root)))
            container[key] = mutate(container[key], chance)
        try:
            yield model.encode()
        except (AttributeError, OverflowError, TypeError):  # The field cannot hold that value.
            continue
