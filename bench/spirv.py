"""Reads from a SPIR-V kernel what gpu_launches.py counts."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np


class Op(IntEnum):
    EXT_INST = 12
    EXECUTION_MODE = 16
    TYPE_INT = 21
    TYPE_FLOAT = 22
    TYPE_VECTOR = 23
    TYPE_POINTER = 32
    LOAD = 61
    ACCESS_CHAIN = 65
    IMAGE_FETCH = 95
    INTEGER_MULTIPLY = 132
    FLOAT_MULTIPLY = 133
    LOOP_MERGE = 246
    LABEL = 248


ATOMICS, DOTS_OF_BYTES = range(228, 243), range(4450, 4456)
LOCAL_SIZE, GLSL_FMA = 17, 50
# Uniform, Workgroup and StorageBuffer.
MEMORIES = {2, 4, 12}


@dataclass
class Summary:
    group_size: int
    atomics: int
    bytes_a_product: float
    """What the main loop loads from buffers, images and shared memory, for each multiplication."""


@dataclass
class Stretch:
    """The body of a loop or of the kernel, without the loops inside it."""

    end: int
    loaded: int = 0
    products: int = 0


def instructions(code: bytes) -> Iterator[tuple[int, list[int]]]:
    words, at = np.frombuffer(code, np.uint32).tolist(), 5
    while at < len(words):
        yield words[at] & 0xFFFF, words[at + 1 : at + (words[at] >> 16)]
        at += words[at] >> 16


def summarize(code: bytes) -> Summary:
    group_size, atomics = 1, 0
    sizes: dict[int, int] = {}
    lanes: dict[int, int] = {}
    into_memory: set[int] = set()
    stretches = [Stretch(0)]
    around = list(stretches)
    for op, words in instructions(code):
        match op, words:
            case Op.EXECUTION_MODE, [_, mode, x, y, z] if mode == LOCAL_SIZE:
                group_size = x * y * z
            case Op.TYPE_INT | Op.TYPE_FLOAT, [result, bits, *_]:
                sizes[result], lanes[result] = bits // 8, 1
            case Op.TYPE_VECTOR, [result, element, count]:
                sizes[result], lanes[result] = sizes.get(element, 0) * count, count
            case Op.TYPE_POINTER, [result, storage, _] if storage in MEMORIES:
                into_memory.add(result)
            case Op.ACCESS_CHAIN, [kind, result, *_] if kind in into_memory:
                into_memory.add(result)
            case Op.LOAD, [kind, _, pointer, *_] if pointer in into_memory:
                around[-1].loaded += sizes[kind]
            case Op.IMAGE_FETCH, [kind, *_]:
                around[-1].loaded += sizes[kind]
            case (Op.FLOAT_MULTIPLY, [kind, *_]):
                around[-1].products += lanes[kind]
            case Op.EXT_INST, [kind, _, _, function, *_] if function == GLSL_FMA:
                around[-1].products += lanes[kind]
            # A scalar one is an address's.
            case Op.INTEGER_MULTIPLY, [kind, *_] if lanes[kind] > 1:
                around[-1].products += lanes[kind]
            case Op.LOOP_MERGE, [end, *_]:
                stretches.append(Stretch(end))
                around.append(stretches[-1])
            case Op.LABEL, [label] if label == around[-1].end:
                around.pop()
            case _:
                around[-1].products += 4 * (op in DOTS_OF_BYTES)
                atomics += op in ATOMICS
    main = max(stretches, key=lambda it: (it.products > 0, it.loaded, it.products))
    return Summary(group_size, atomics, main.loaded / main.products if main.products else 0)
