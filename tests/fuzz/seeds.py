"""Writes the files that the fuzzers start from: seeds.py FOLDER makes one folder for each in it."""

import copy
import itertools
import json
import random
import struct
import sys
import warnings
from pathlib import Path

import numpy as np
import variations
from ml_dtypes import bfloat16
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from safetensors.numpy import save_file

from harness.cases import model_of
from harness.language import CONFIGS, FACTORS, Model, random_blocks
from harness.operator_table import CASES
from harness.templates import SMALL, WHOLE
from harness.text import KINDS
from harness.tflite_mutants import originals

LARGEST = 8192
TABLES = [
    'a,b\n"1,234.5",2\n,\n3,4e1\n',
    "sep=;\n1.234,5;-2\r\n",
    "1\t2\n3 4",
    "[[1, 2], {3, nan,}];",
]


def models():
    """Our operator cases and ONNX's own, the latter also with their operands as constants."""
    yield from (model_of([case]) for case in CASES)
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    for case in cases:
        yield case.model
        operands = list(zip(case.model.graph.input, case.data_sets[0][0], strict=False))
        if all(isinstance(value, np.ndarray | np.generic) for _, value in operands):
            constants = [numpy_helper.from_array(np.asarray(v), k.name) for k, v in operands]
            for first in 0, 1:
                model = copy.deepcopy(case.model)
                model.graph.initializer.extend(constants[first:])
                yield model


def arrays():
    for dtype in "?", "u1", "<i2", ">i4", "<u8", "<f2", "<f4", ">f8":
        block = np.arange(24).astype(dtype).reshape(2, 3, 4)
        yield from (block, np.asfortranarray(block), block[0, 0, 0], block[:0])


def recordings():
    """Each encoding, with its own fields in the format, and with a true length or a stream's."""
    guid = bytes.fromhex("0100000000001000800000aa00389b71")
    steps = [256, 0, 512, -256, 0, 0, 192, 64, 240, 0, 460, -208, 392, -232]
    formats = [(1, 2, 44100, 2 * bits // 8, bits, b"") for bits in (8, 16, 24, 32)] + [
        (3, 1, 48000, 4, 32, b""),
        (3, 1, 16000, 8, 64, b""),
        (6, 1, 8000, 1, 8, b""),
        (7, 1, 8000, 1, 8, b""),
        (0xFFFE, 6, 16000, 18, 24, struct.pack("<HHI", 22, 24, 63) + guid),
        (0x02, 1, 8000, 256, 4, struct.pack("<3H14h", 32, 500, 7, *steps)),
        (0x11, 1, 8000, 256, 4, struct.pack("<2H", 2, 505)),
        (0x31, 1, 8000, 65, 0, struct.pack("<2H", 2, 320)),
    ]
    samples = bytes(number % 7 for number in range(512))
    sizes = b"ds64" + struct.pack("<I3Q", 24, 0, len(samples), 0)
    for code, channels, rate, frame, bits, more in formats:
        body = struct.pack("<HHIIHH", code, channels, rate, rate * frame, frame, bits) + more
        chunks = b"fmt " + struct.pack("<I", len(body)) + body + b"LIST\4\0\0\0INFOdata"
        yield b"RIFF\0\0\0\0WAVE" + chunks + struct.pack("<I", len(samples)) + samples
        yield b"RF64\0\0\0\0WAVE" + sizes + chunks + b"\xff" * 4 + samples


def write_gguf_files(folder):
    """The settings of each architecture, with one block of a type for its embeddings."""
    for kind, name in zip(FACTORS, itertools.cycle(CONFIGS)):
        model = Model.seeded(name)
        model.weights = {key: model.weights[key] for key in ["model.embed_tokens.weight"]}
        blocks = random_blocks(kind, (1, 256))
        model.write_gguf(
            folder / f"{kind}.gguf",
            lambda *_, blocks=blocks: blocks,
            lambda out: out.add_token_list(["a", "bc"]),
        )


def write_text_files(folder):
    for name in "tokenizer", "template", "packed_text":
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name, make in KINDS.items():
        made = make(280)
        made.tokenizer.save(str(folder / f"tokenizer/{name}.json"), pretty=False)
        if made.gguf:
            made.write_gguf(folder / f"tokenizer/{name}.gguf", WHOLE["chatml"])
    for number, template in enumerate([*SMALL, *WHOLE.values()]):
        (folder / f"template/{number}.jinja").write_bytes(template.encode())
    for offset in range(8, 256, 8):
        (folder / f"packed_text/{offset}").write_bytes(struct.pack("<HB", offset, 1))


def write_variations(folder):
    dice = random.Random(0)

    def write(stem, contents):
        for number, content in enumerate(contents):
            (folder / f"{stem}-{number}").write_bytes(content)

    for kind in "gguf", "tokenizer":
        for path in sorted(folder.glob(f"{kind}/*.gguf")):
            write(f"{kind}/{path.name}", variations.ggufs(path, dice, 1000))
    paths = sorted(folder.glob("tokenizer/*.json"))
    trees = [json.loads(path.read_bytes()) for path in paths]
    for path, tree in zip(paths, trees, strict=True):
        write(f"tokenizer/{path.name}", variations.jsons(tree, trees, dice, 600))
    write("template/random", variations.templates(dice, 30_000))
    entries = [
        {"a": {"dtype": dtype, "shape": shape, "data_offsets": [0, 8]}, "__metadata__": {}}
        for dtype, shape in [("F32", [2]), ("F16", [2, 2]), ("BF16", [1, 4]), ("F64", [])]
    ]
    headers = (h for entry in entries for h in variations.jsons(entry, entries, dice, 500))
    write("safetensors/random", (struct.pack("<Q", len(h)) + h + bytes(8) for h in headers))


def main(folder):
    write_text_files(folder)
    for name in "npy", "npz", "table", "wav", "onnx", "tflite", "gguf", "safetensors":
        (folder / name).mkdir(parents=True, exist_ok=True)
    for number, array in enumerate(arrays()):
        np.save(folder / f"npy/{number}.npy", array)
        save = np.savez if number % 3 else np.savez_compressed
        save(folder / f"npz/{number}.npz", array, named=array)
    for number, text in enumerate(TABLES):
        (folder / f"table/{number}.csv").write_text(text)
    for number, recording in enumerate(recordings()):
        (folder / f"wav/{number}.wav").write_bytes(recording)
    for number, model in enumerate(models()):
        if model.ByteSize() <= LARGEST:
            (folder / f"onnx/{number}.onnx").write_bytes(model.SerializeToString())
    for number, model in enumerate(originals()):
        (folder / f"tflite/{number}.tflite").write_bytes(model.encode())
    write_gguf_files(folder / "gguf")
    for number, dtype in enumerate([np.float32, np.float16, bfloat16, np.int64]):
        tensors = {"a": np.ones((2, 3), dtype), "b": np.ones((), dtype)}
        save_file(tensors, folder / f"safetensors/{number}.safetensors", {"format": "pt"})
    write_variations(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
