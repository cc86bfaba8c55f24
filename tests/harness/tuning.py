"""A network whose kernels have every kind of choice, and its records."""

import json

from harness.models import normal, write_model

NETWORK = """
choices (float[1, 24, 18, 18] x) => (float[1, 70] y) {
  wide = Conv <pads = [1, 1, 1, 1]> (x, w1)
  deep = Conv <pads = [1, 1, 1, 1], group = 40> (wide, w2)
  point = Conv (deep, w3)
  pooled = GlobalAveragePool (point)
  y = Flatten (pooled)
}
"""
INPUTS = {"x": normal(1, 24, 18, 18)}


def write_network(folder):
    shapes = {"w1": (40, 24, 3, 3), "w2": (40, 1, 3, 3), "w3": (70, 40, 1, 1)}
    return write_model(folder / "m.onnx", NETWORK, **{k: normal(*v) for k, v in shapes.items()})


def records_in(file):
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def tried_in(file):
    """The ratio of each (kernel, answers)."""
    return {(it["kernel"], k): v for it in records_in(file) for k, v in it["trials"].items()}
