"""Random graphs agree with ONNX Runtime. WHERRY_SEEDS=FIRST..END chooses which."""

import os

import numpy as np
import onnx
import pytest

from harness.models import assert_outputs_match
from harness.random_graphs import Graph, model_of

GRAPHS_IN_A_MODEL = 20
FIRST, END = map(int, os.environ.get("WHERRY_SEEDS", "0..120").split(".."))


def check(wherry, graphs, folder, *flags):
    outputs = [name for graph in graphs for name in graph.outputs]
    onnx.save(model_of(graphs, outputs), folder / "model.onnx")
    wherry("compile", folder / "model.onnx", "-o", folder / "model.so", *flags)
    inputs = {name: value for graph in graphs for name, value in graph.inputs.items()}
    actual = wherry.run(folder / "model.so", inputs)
    for graph in graphs:
        # An output's rounding is that of the largest value on the way to it.
        largest = max(np.abs(graph.values[name]).max() for name in graph.floats)
        for name in graph.outputs:
            due = graph.values[name]
            tolerance = 2e-5 * largest / max(np.abs(due).max(), 1e-30)
            assert_outputs_match({name: actual[name]}, {name: due}, tolerance)


@pytest.mark.parametrize("first", range(FIRST, END, GRAPHS_IN_A_MODEL))
def test_random_graphs(wherry, tmp_path, first):
    graphs = [Graph(seed) for seed in range(first, min(first + GRAPHS_IN_A_MODEL, END))]
    # Every other model is for the narrowest vectors.
    narrow = os.uname().machine == "x86_64" and first // GRAPHS_IN_A_MODEL % 2
    flags = ["-t", "x86-64"] if narrow else []
    try:
        check(wherry, graphs, tmp_path, *flags)
    except AssertionError:
        for graph in graphs:
            print("seed", graph.seed, [node.op_type for node in graph.nodes])
            check(wherry, [graph], tmp_path, *flags)
        raise
