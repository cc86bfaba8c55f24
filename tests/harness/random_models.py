"""Many random graphs side by side in one model, which costs one compile and one emulator's start.

A seed's remainder by three says whether its graph is ONNX's of floats, ONNX's of integers, or
TFLite's. One in three of those of integers has block-quantised weights. Every sixth seed also has
a graph of attention.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from harness import tflite
from harness.random_attention import AttentionGraph
from harness.random_blocks import BlocksGraph
from harness.random_graphs import Graph, model_of
from harness.random_quantized import QuantizedGraph
from harness.random_tflite import TfliteGraph


@dataclass
class RandomModel:
    path: Path
    graphs: list
    inputs: dict
    expected: dict  # For each output, its value and the error that it may have.
    flags: tuple = ()

    def faults(self, actual):
        """A line for each wrong output, whose name starts with its graph's seed."""
        assert sorted(actual) == sorted(self.expected)
        found = []
        for name, (due, allowed) in self.expected.items():
            got = actual[name]
            if (got.dtype, got.shape) != (due.dtype, due.shape):
                found.append(f"{name}: {got.dtype} {got.shape}, not {due.dtype} {due.shape}")
            elif wrong := np.count_nonzero(~((errors := abs(np.float64(got) - due)) <= allowed)):
                found.append(f"{name}: {wrong} of {due.size} are wrong, by up to {errors.max()}")
        return found


def onnx_graph(seed):
    return (BlocksGraph if seed % 9 == 4 else QuantizedGraph if seed % 3 else Graph)(seed)


def onnx_model(graphs, path):
    expected = {name: due for graph in graphs for name, due in graph.expected.items()}
    onnx.save(model_of(graphs, expected), path)
    inputs = {name: value for graph in graphs for name, value in graph.inputs.items()}
    return RandomModel(path, graphs, inputs, expected)


def tflite_model(seeds, path):
    model = tflite.Model()
    graphs = [TfliteGraph(seed, model.main) for seed in seeds]
    due = tflite.Reference(model.save(path))(model.main.feeds)
    expected = {name: (due[name], steps) for g in graphs for name, steps in g.allowed.items()}
    return RandomModel(path, graphs, model.main.feeds, expected)


def random_models(seeds, folder):
    """The graphs of these seeds, as at most one model of each format."""
    models = []
    if in_onnx := [seed for seed in seeds if seed % 3 < 2]:
        graphs = [onnx_graph(seed) for seed in in_onnx]
        graphs += [AttentionGraph(seed) for seed in in_onnx if seed % 6 == 0]
        models.append(onnx_model(graphs, folder / "random.onnx"))
    if in_tflite := [seed for seed in seeds if seed % 3 == 2]:
        models.append(tflite_model(in_tflite, folder / "random.tflite"))
    return models
