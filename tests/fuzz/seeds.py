"""Writes the files that the fuzzers start from: seeds.py FOLDER makes one folder for each in it."""

import copy
import sys
import warnings
from pathlib import Path

import numpy as np
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from harness.cases import model_of
from harness.operator_table import CASES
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


def main(folder):
    for name in "npy", "npz", "table", "onnx", "tflite":
        (folder / name).mkdir(parents=True, exist_ok=True)
    for number, array in enumerate(arrays()):
        np.save(folder / f"npy/{number}.npy", array)
        save = np.savez if number % 3 else np.savez_compressed
        save(folder / f"npz/{number}.npz", array, named=array)
    for number, text in enumerate(TABLES):
        (folder / f"table/{number}.csv").write_text(text)
    for number, model in enumerate(models()):
        if model.ByteSize() <= LARGEST:
            (folder / f"onnx/{number}.onnx").write_bytes(model.SerializeToString())
    for number, model in enumerate(originals()):
        (folder / f"tflite/{number}.tflite").write_bytes(model.encode())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
