"""Float operators between DequantizeLinear and QuantizeLinear, and what the specification gives."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import onnx

from harness.cases import Case, Weight

OPSET = 21


@dataclass
class Quantized:
    """An operand that reaches the operator through DequantizeLinear."""

    values: np.ndarray
    scale: np.ndarray
    zero: np.ndarray
    attributes: str = ""
    constant: bool = False


def integers(*shape, dtype=np.uint8, seed=0):
    """Any values of the type, with both of its limits among them."""
    limits = np.iinfo(dtype)
    values = np.random.default_rng([seed, *shape]).integers(limits.min, limits.max + 1, shape)
    values.flat[0], values.flat[-1] = limits.min, limits.max
    return values.astype(dtype)


def activations(*shape, dtype=np.uint8, span=7.3, seed=0):
    """They cover `span`, of which about two fifths are below 0."""
    limits = np.iinfo(dtype)
    steps = limits.max - limits.min
    zero = np.array(limits.min + steps * 2 // 5 + seed, dtype)
    return Quantized(integers(*shape, dtype=dtype, seed=seed), np.float32(span / steps), zero)


def filters(*shape, axis=None, dtype=np.int8):
    """Constant weights, with a scale for each position of `axis` if there is one."""
    random = np.random.default_rng(shape)
    channels = () if axis is None else (shape[axis],)
    scale = np.asarray(random.uniform(0.002, 0.01, channels), np.float32)
    zero = np.asarray(random.integers(100, 156, channels) * (dtype == np.uint8), dtype)
    attributes = "" if axis is None else f"<axis={axis}>"
    return Quantized(integers(*shape, dtype=dtype, seed=9), scale, zero, attributes, constant=True)


def biases(x, w, count):
    values = np.random.default_rng(count).integers(-9000, 9000, count, np.int32)
    scale = np.asarray(x.scale * w.scale)
    return Quantized(values, scale, np.zeros(scale.shape, np.int32), "<axis=0>", constant=True)


def dequantizing(name, nodes, **operands):
    """A case whose `nodes` read each Quantized operand as floats."""
    given, before = {}, []
    for key, x in operands.items():
        if not isinstance(x, Quantized):
            given[key] = x
            continue
        given[f"{key}_q"] = Weight(x.values) if x.constant else x.values
        given |= {f"{key}_s": Weight(np.asarray(x.scale)), f"{key}_z": Weight(x.zero)}
        before.append(f"{key} = DequantizeLinear{x.attributes}({key}_q, {key}_s, {key}_z)")
    return Case(name, "; ".join([*before, nodes]), given, OPSET, by_specification=True)


def qdq(name, nodes, dtype=np.uint8, grid=None, **operands):
    """As dequantizing(), with `r` quantised to a grid that leaves out a tenth of its range."""
    case = dequantizing(name, nodes, **operands)
    if grid is None:
        (real,) = replace(case, nodes=f"{case.nodes}; y = Identity(r)").expected().values()
        low, high, limits = min(real.min(), 0) * 0.9, max(real.max(), 0) * 0.9, np.iinfo(dtype)
        scale = (high - low) / (limits.max - limits.min)
        grid = scale, round(limits.min - low / scale)
    case.nodes += "; y = QuantizeLinear(r, r_s, r_z)"
    case.operands["r_s"] = Weight(np.array(grid[0], np.float32))
    case.operands["r_z"] = Weight(np.array(grid[1], dtype))
    return case


def assert_within_one_step(actual, expected):
    assert sorted(actual) == sorted(expected)
    wrong = {}
    for name, due in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (due.dtype, due.shape), name
        assert len(np.unique(due)) > 2, f"{name} shows nothing"
        steps = actual[name].astype(np.int64) - due
        # Ties may all go one way, but a floor in place of a rounding is off by half a step.
        if np.abs(steps).max() > 1 or abs(steps.mean()) > 0.3:
            wrong[name] = np.abs(steps).max(), steps.mean()
    assert not wrong


def lowered(folder):
    """The lines of the graph that --dump-ir wrote to `folder` once its quantisation was lowered."""
    newest = max(folder.glob("*-hoist-zero-points.mlir"), key=lambda file: file.stat().st_mtime)
    return newest.read_text().splitlines()


def float_layers(folder):
    """The nodes that compute with floats in the graph that --dump-ir wrote to `folder`."""
    lines = lowered(folder)
    found = (
        re.search(r'= graph\.(?!constant).*f(?:16|32|64)[,>].* loc\("(.*)"\)', line)
        for line in lines
    )
    return sorted({match[1] for match in found if match})


def save_samples(folder, samples):
    folder.mkdir()
    for number, sample in enumerate(samples):
        if isinstance(sample, dict):
            np.savez(folder / f"{number}.npz", **sample)
        else:
            np.save(folder / f"{number}.npy", sample)
    return folder


def quantize(wherry, model, folder, *args):
    """The report, and the model, which is beside `folder`."""
    path = folder.parent / "int8.onnx"
    report = wherry.json("quantize", model, "--calibrate", folder, "-o", path, *args)
    onnx.checker.check_model(path, full_check=True)
    return report, path


def operators(path):
    return Counter(node.op_type for node in onnx.load(path).graph.node)


def decibels(got, due):
    got, due = np.float64(got), np.float64(due)
    return 10 * np.log10(np.sum(due**2) / max(np.sum((got - due) ** 2), 1e-30))
