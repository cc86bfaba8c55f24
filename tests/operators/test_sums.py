"""Sums that are long enough to drift in float32 or to wrap in int32, against NumPy in 64 bits."""

import numpy as np
import pytest

from harness.models import assert_outputs_match, write_model

N = 600 * 600
LONG = {
    "product": ("y = MatMul(line, column)", 1),
    "dense": ("y = Conv(channels, across)", 1),
    "taps": ("y = Conv(pair, wide)", 1),
    "depthwise": ("y = Conv(image, square)", 1),
    "pool": ("y = AveragePool<kernel_shape=[600, 600]>(image)", 1 / N),
    "line_pool": (f"y = AveragePool<kernel_shape=[{N}]>(signal)", 1 / N),
    "reduce": ("y = ReduceSum(line)", 1),
    "running": ("sums = CumSum(line, one) y = ReduceMax(sums)", 1),
}
SHAPES = {"line": [1, N], "channels": [1, N, 1], "pair": [1, 2, N // 2], "signal": [1, 1, N]}
SHAPES |= {"image": [1, 1, 600, 600]}
WEIGHTS = {
    "column": [N, 1],
    "across": [1, N, 1],
    "wide": [1, 2, N // 2],
    "square": [1, 1, 600, 600],
}


@pytest.mark.parametrize("target", ["host", pytest.param("opencl", marks=pytest.mark.slow)])
def test_floats_do_not_drift(wherry, tmp_path, target):
    declared = ", ".join(f"float{shape} {name}" for name, shape in SHAPES.items())
    nodes = " ".join(text.replace("y =", f"{name} =") for name, (text, _) in LONG.items())
    weights = {name: np.ones(shape, np.float32) for name, shape in WEIGHTS.items()}
    graph = f"g ({declared}) => ({', '.join(LONG)}) {{ {nodes} }}"
    model = write_model(tmp_path / "m.onnx", graph, one=np.int64(1), **weights)
    inputs = {name: np.full(shape, 0.1, np.float32) for name, shape in SHAPES.items()}
    got = {name: y.reshape(()) for name, y in wherry.run(model, inputs, "-t", target).items()}
    due = {name: np.array(0.1 * N * factor, np.float32) for name, (_, factor) in LONG.items()}
    assert_outputs_match(got, due, 2e-5)


def test_a_free_depth_may_be_short_long_or_infinite(compiled):
    module = compiled("g (float[3,n] x, float[n,2] w) => (y) { y = MatMul(x, w) }")
    for n in 0, 7, 1024, 1029, 500_001:
        x, w = np.full((3, n), 0.1, np.float32), np.ones((n, 2), np.float32)
        x[1, :1], x[2, -1:] = np.inf, -np.inf
        module.agrees({"y": (x.astype("f8") @ w).astype("f4")}, x=x, w=w)


def test_a_quantised_product_of_any_depth_saturates(compiled):
    graph = """g (uint8[2,n] x) => (y) {
        real = DequantizeLinear(x, scale)
        turned = Transpose(real)
        product = MatMul(real, turned)
        y = QuantizeLinear(product, step)
    }"""
    module = compiled(graph, scale=np.float32(1 / 256), step=np.float32(4))
    for n in 40, 33_025, 40_000:
        x = np.repeat(np.uint8([[255], [1]]), n, axis=1)
        due = np.round(x.astype("f8") @ x.T / 256**2 / 4).clip(0, 255)
        module.agrees({"y": due.astype(np.uint8)}, x=x)
