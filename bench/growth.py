#!/usr/bin/env python3
"""Measure how the cost of compiling grows with a model's nodes and with its weights."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

from deploy import MIB, compile_cost
from report import publish, table


def chain(shape: str, step: str, count: int, **weights: object) -> onnx.ModelProto:
    """`step` makes `{y}` of `{x}`, and starts the names of its own tensors with `{y}`."""
    steps = "\n".join(step.format(x=f"t{at}_", y=f"t{at + 1}_") for at in range(count))
    signature = f"g (float[{shape}] t0_) => (float[{shape}] t{count}_)"
    header = '<ir_version: 8, opset_import: ["" : 17]>'
    model = onnx.parser.parse_model(f"{header}\n{signature} {{\n{steps}\n}}")
    for name, value in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def normal(*shape: int, seed: int = 0) -> object:
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def maps(nodes: int) -> onnx.ModelProto:
    return chain("64", "{y}a = Relu({x})\n{y} = Sub({y}a, w)", nodes // 2, w=normal(64))


def layers(nodes: int) -> onnx.ModelProto:
    step = "{y}a = MatMul({x}, w)\n{y}b = Softmax({y}a)\n{y} = Add({y}b, {x})"
    return chain("n, 32", step, nodes // 3, w=normal(32, 32))


def shapes(nodes: int) -> onnx.ModelProto:
    step = """{y}s = Shape({x})\n{y}n = Gather({y}s, first)\n{y}c = Concat<axis=0>({y}n, rest)
              {y} = Reshape({x}, {y}c)"""
    return chain("n, 8", step, nodes // 4, first=[0], rest=[-1])


def matrices(mebibytes: int) -> onnx.ModelProto:
    count = mebibytes // 4
    weights = {f"t{at + 1}_w": normal(1024, 1024, seed=at) for at in range(count)}
    return chain("8, 1024", "{y} = MatMul({x}, {y}w)", count, **weights)


KINDS: list[tuple[str, Callable[[int], onnx.ModelProto], int]] = [
    ("nodes, element-wise", maps, 5000),
    ("nodes, products and softmaxes of a symbolic size", layers, 900),
    ("nodes of shape arithmetic", shapes, 4000),
    ("MiB of weights", matrices, 40),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", type=Path, metavar="PAGE", help="rewrite the table in this page")
    args = parser.parse_args()
    rows = [["model", "seconds", "at 10×", "ratio", "peak MiB", "at 10×", "ratio"]]
    with tempfile.TemporaryDirectory() as folder:
        for title, make, size in KINDS:
            costs = []
            for scale in 1, 10:
                onnx.save(make(size * scale), Path(folder, "model.onnx"))
                costs.append(compile_cost(Path(folder, "model.onnx"), Path(folder, "model.so")))
            (time, memory), (more_time, more_memory) = costs
            times = [f"{x:.1f}" for x in (time, more_time, more_time / time)]
            peaks = [f"{x / MIB:.0f}" for x in (memory, more_memory)]
            rows.append([f"{size:,} {title}", *times, *peaks, f"{more_memory / memory:.1f}"])
    publish(args.write, "growth", table(rows))


if __name__ == "__main__":
    main()
