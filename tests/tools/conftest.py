from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from harness.models import normal, onnxruntime_outputs, write_model

NETWORK = """
small (float[1, 3, 12, 12] image) => (float[1, 5] scores) {
  first = Conv <pads = [1, 1, 1, 1]> (image, w1, b1)
  relu = Relu (first)
  second = Conv <strides = [2, 2]> (relu, w2, b2)
  leaky = LeakyRelu <alpha = 0.3173> (second)
  third = Conv (leaky, w3)
  flat = Flatten (third)
  scores = Gemm (flat, w4)
}
"""
ATTENDS = """
attends (float[seq, 24] x) => (float[seq, 19] y) {
  product = MatMul (x, w)
  y = Softmax (product)
}
"""


@dataclass
class Sample:
    model: Path
    module: Path
    weights: dict
    inputs: dict
    archive: Path
    expected: dict


@pytest.fixture(scope="session")
def small(wherry, tmp_path_factory):
    """A network of four layers, compiled, with an input and ONNX Runtime's answer to it."""
    folder = tmp_path_factory.mktemp("small")
    shapes = {"w1": (8, 3, 3, 3), "b1": (8,), "w2": (6, 8, 3, 3), "b2": (6,)}
    shapes |= {"w3": (4, 6, 1, 1), "w4": (100, 5)}
    weights = {name: normal(*shape) for name, shape in shapes.items()}
    model = write_model(folder / "small.onnx", NETWORK, **weights)
    inputs = {"image": normal(1, 3, 12, 12)}
    np.savez(folder / "small.inputs.npz", **inputs)
    wherry("compile", model, "-o", folder / "small.so")
    expected = onnxruntime_outputs(model, inputs)
    return Sample(
        model, folder / "small.so", weights, inputs, folder / "small.inputs.npz", expected
    )


@pytest.fixture(scope="session")
def symbolic(tmp_path_factory):
    """A MatMul and a Softmax over any number of rows."""
    return write_model(tmp_path_factory.mktemp("symbolic") / "rows.onnx", ATTENDS, w=normal(24, 19))
