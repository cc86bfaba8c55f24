"""Each operator of a QDQ graph runs in integers alone, within one step of onnx.reference."""

import re
from dataclasses import replace

import numpy as np
import onnx
import pytest

from harness.cases import Batch, Weight
from harness.models import normal
from harness.operator_table import fixed, floats, scalar, weights
from harness.quantized import (
    activations,
    assert_within_one_step,
    biases,
    dequantizing,
    filters,
    float_layers,
    lowered,
    qdq,
)

X = activations(1, 6, 7, 9)
OTHER = activations(1, 6, 7, 9, span=2.9, seed=1)
SIGNED = activations(1, 6, 7, 9, dtype=np.int8)
WIDE = activations(1, 6, 7, 9, dtype=np.int16)
ROWS = activations(5, 37)
W = filters(10, 6, 3, 3, axis=0)
CONV = "Conv<pads=[1, 1, 1, 1]>"
ZERO, SIX = scalar(0), scalar(6)


def convolutions():
    b = biases(X, W, 10)
    yield qdq("per_channel", f"r = {CONV}(x, w, b)", x=X, w=W, b=b)
    yield qdq("signed", f"r = {CONV}(x, w, b)", np.int8, x=SIGNED, w=W, b=b)
    yield qdq("per_tensor", f"r = {CONV}(x, w)", x=X, w=filters(10, 6, 3, 3, dtype=np.uint8))
    yield qdq("float_bias", f"r = {CONV}(x, w, b)", x=X, w=W, b=weights(10))
    clipped = f"c = {CONV}(x, w); r = Clip(c, low, high)"
    yield qdq("clip", clipped, grid=(0.05, 30), x=X, w=W, low=ZERO, high=SIX)
    yield qdq("leaky", f"c = {CONV}(x, w); r = LeakyRelu<alpha=0.1>(c)", x=X, w=W)
    yield qdq(
        "depthwise",
        "r = Conv<group=6, strides=[2, 2], pads=[1, 1, 1, 1]>(x, w)",
        x=X,
        w=filters(6, 1, 3, 3, axis=0, dtype=np.uint8),
    )
    yield qdq(
        "transposed", "r = ConvTranspose<strides=[2, 2]>(x, w)", x=X, w=filters(6, 5, 3, 2, axis=1)
    )
    yield qdq("sixteen_bits", f"r = {CONV}(x, w, b)", np.int16, x=WIDE, w=W, b=weights(10))


def unquantized_between():
    """As training with fake quantisation leaves them: several operators before a quantize."""
    square = filters(6, 6, 1, 1, axis=0)
    yield qdq("residual", "c = Conv(x, w); s = Add(c, o); r = Relu(s)", x=X, w=square, o=OTHER)
    yield qdq("relu_add", "c = Conv(x, w); p = Relu(c); r = Add(p, x)", x=X, w=square)
    pooled = "c = Conv(x, w); p = Relu(c); m = MaxPool<kernel_shape=[2, 2]>(p); r = Flatten(m)"
    yield qdq("relu_pool", pooled, x=X, w=square)
    yield qdq(
        "batch_norm",
        "c = Conv(x, w); r = BatchNormalization(c, s, b, m, v)",
        x=X,
        w=square,
        s=weights(6),
        b=weights(6, seed=2),
        m=weights(6, seed=3),
        v=Weight(np.ones(6, np.float32)),
    )
    trained = "t = QuantizeLinear(f, s, z); w = DequantizeLinear(t, s, z); r = Conv(x, w)"
    yield qdq(
        "float_weights", trained, x=X, f=weights(4, 6, 1, 1), s=scalar(0.02), z=scalar(0, np.int8)
    )
    # A channel that training has switched off has a tiny scale, and a bias beyond int32.
    dead = replace(square, scale=square.scale * floats(1, 1e-9, 1, 1e-20, 1, 1))
    yield qdq("dead_channels", "r = Conv(x, w, b)", x=X, w=dead, b=Weight(normal(6) * 5))
    yield qdq("fine_grid", "r = Conv(x, w)", np.int16, grid=(1e-4, 0), x=X, w=square)


def products():
    w = filters(37, 21, axis=1)
    yield qdq("matmul", "p = MatMul(x, w); r = Add(p, b)", x=ROWS, w=w, b=biases(ROWS, w, 21))
    w = filters(21, 37, axis=0)
    gemm = "r = Gemm<transB=1, alpha=0.5>(x, w, b)"
    yield qdq("gemm", gemm, x=ROWS, w=w, b=biases(ROWS, w, 21))
    yield qdq("vector", "r = MatMul(x, w)", x=activations(37), w=filters(37, 21, axis=1))
    scores = "t = Transpose<perm=[0, 1, 3, 2]>(o); p = MatMul(x, t); r = Div(p, d)"
    yield qdq("attention", scores, x=X, o=OTHER, d=scalar(3))
    long = activations(3, 1100, dtype=np.uint16)
    yield qdq("beyond_int32", "r = MatMul(x, w)", np.uint16, x=long, w=filters(1100, 9, axis=1))


def deep_sixteen_bits():
    """Their sums could overflow an int32, and the first row of `brim` does."""
    x, w = activations(1, 260, 3, 4, dtype=np.int16), filters(9, 260, 3, 3, axis=0)
    yield qdq("conv", f"c = {CONV}(x, w, b); r = Relu(c)", np.int16, x=x, w=w, b=weights(9))
    yield qdq("to_bytes", f"r = {CONV}(x, w)", x=activations(1, 260, 3, 4, dtype=np.uint16), w=w)
    yield qdq("transposed", "r = ConvTranspose(x, w)", x=x, w=filters(260, 2, 3, 3, axis=1))
    x, w = activations(4, 700, dtype=np.uint16), filters(700, 9, axis=1)
    x.values[0], w.values[:, 0] = 65535, 127
    yield qdq("brim", "r = MatMul(x, w)", np.int16, x=x, w=w)
    yield qdq("wide_weights", f"r = {CONV}(x, w)", x=WIDE, w=filters(10, 6, 3, 3, dtype=np.int16))
    scores = "t = Transpose<perm=[0, 1, 3, 2]>(o); r = MatMul(x, t)"
    other = activations(1, 6, 7, 9, dtype=np.uint16, seed=1)
    yield qdq("scores", scores, np.int16, x=WIDE, o=other)


def arithmetic():
    for op in "Add", "Sub", "Mul", "Max":
        yield qdq(op, f"r = {op}(x, o)", x=X, o=OTHER)
        other = activations(1, 6, 1, 1, dtype=np.int16, seed=2)
        yield qdq(f"{op}_16", f"r = {op}(x, o)", np.int16, x=WIDE, o=other)
    yield qdq("three", "r = Sum(x, o, s)", np.int8, x=X, o=OTHER, s=SIGNED)
    yield qdq("constant", "r = Add(x, c)", x=X, c=filters(6, 1, 9))
    yield qdq("squared_difference", "d = Sub(x, o); r = Mul(d, d)", x=X, o=OTHER)
    yield qdq("prelu", "r = PRelu(x, s)", x=X, s=weights(6, 1, 1))
    yield qdq("where", "r = Where(c, x, o)", c=normal(7, 9) > 0, x=X, o=OTHER)
    yield qdq("new_scale", "r = Identity(x)", np.int8, x=X)
    yield qdq("relu_same_grid", "r = Relu(x)", grid=(X.scale, X.zero), x=X)


def tables():
    for op in "Sigmoid", "Tanh", "HardSwish", "Gelu", "Elu", "Exp", "Softplus":
        yield qdq(op, f"r = {op}(x)", np.int8, x=SIGNED)
    swish = (
        "g = Sigmoid(x); q = QuantizeLinear(g, s, z); d = DequantizeLinear(q, s, z); r = Mul(x, d)"
    )
    yield qdq("swish", swish, x=X, s=scalar(1 / 255), z=scalar(0, np.uint8))
    yield qdq("after_view", "t = Transpose(x); g = Tanh(t); r = Flatten(g)", x=X)
    yield qdq("negative_scale", "r = Abs(x)", grid=(-0.02, 250), x=X)
    yield qdq("to_16", "r = Tanh(x)", np.int16, x=X)
    yield qdq("from_16", "r = Tanh(x)", x=WIDE)
    yield qdq("Sigmoid_16", "r = Sigmoid(x)", np.int16, grid=(2**-15, 0), x=WIDE)
    yield qdq("Floor_16", "r = Floor(x)", np.int16, x=WIDE)


def pools():
    window = "kernel_shape=[3, 3], pads=[1, 1, 1, 1], strides=[2, 2]"
    yield qdq("max", f"r = MaxPool<{window}>(x)", x=X)
    yield qdq("average", f"r = AveragePool<{window}>(x)", x=SIGNED)
    yield qdq("with_padding", f"r = AveragePool<{window}, count_include_pad=1>(x)", x=X)
    yield qdq("global", "r = GlobalAveragePool(x)", x=activations(2, 19, 7, 7))
    yield qdq("mean", "r = ReduceMean<keepdims=0>(x, a)", np.int16, x=WIDE, a=fixed(1, 3))
    yield qdq("sum", "r = ReduceSum(x, a)", x=X, a=fixed(2))
    yield qdq("least", "r = ReduceMin(x, a)", x=X, a=fixed(1))


def softmaxes():
    yield qdq("softmax", "r = Softmax(x)", np.int8, grid=(1 / 256, -128), x=activations(9, 10))
    yield qdq("channels", "r = Softmax<axis=1>(x)", x=SIGNED)
    yield qdq("beta", "s = Mul(x, b); r = Softmax(s)", x=ROWS, b=scalar(2.5))
    yield qdq("classes", "r = Softmax(x)", x=activations(2, 1001, span=60))
    yield qdq("long", "r = Softmax(x)", x=activations(2, 5003))
    yield qdq("softmax_16", "r = Softmax(x)", np.int16, grid=(2**-15, 0), x=WIDE)


def normalizations():
    layer = "r = LayerNormalization(x, s, b)"
    for dtype in np.uint8, np.int8, np.int16, np.uint16:
        # A flat row, one that is a step from flat, and one that is as spread as can be.
        x, limits = activations(6, 384, dtype=dtype), np.iinfo(dtype)
        x.values[1:3], x.values[3] = x.zero + 3, [limits.min, limits.max] * 192
        x.values[2, 5] += 1
        x.values[4], x.values[4, 7] = limits.min, limits.max
        s, b = weights(384), weights(384, seed=2)
        yield qdq(f"layer_{dtype.__name__}", layer, dtype, x=x, s=s, b=b)
    yield qdq("two", layer, x=activations(9, 2), s=weights(2), b=weights(2, seed=2))
    large = "r = LayerNormalization<epsilon=50.0, axis=2>(x, s)"
    yield qdq("large_epsilon", large, x=WIDE, s=weights(7, 9))
    instance = "r = InstanceNormalization(x, s, b)"
    yield qdq("instance", instance, x=X, s=weights(6), b=weights(6, seed=2))


def movement():
    shuffle = "c = Concat<axis=1>(x, o); g = Reshape(c, s); r = Transpose<perm=[0, 2, 1, 3]>(g)"
    yield qdq("concat", shuffle, x=X, o=OTHER, s=fixed(1, 2, 6, 63))
    yield qdq("pad", "r = Pad(x, p, v)", x=X, p=fixed(0, 0, 1, 2, 0, 1, 0, 1), v=scalar(0.77))
    yield qdq("reflect", 'r = Pad<mode="reflect">(x, p)', x=X, p=fixed(0, 0, 1, 2, 0, 0, 2, 1))
    yield qdq("slice", "r = Slice(x, s, e)", x=X, s=fixed(0, 1, 2), e=fixed(1, 5, 6))
    yield qdq("gather", "r = Gather<axis=2>(x, i)", x=X, i=np.array([6, 0, -2]))
    yield qdq("embedding", "r = Gather(w, i)", w=filters(37, 21), i=np.array([[6, 0, 36]]))
    for mode in "nearest", "linear", "cubic":
        resize = f'r = Resize<mode="{mode}">(x, "", "", s)'
        yield qdq(mode, resize, x=activations(1, 2, 4, 5), s=fixed(1, 2, 9, 7))
    yield qdq("depth_to_space", "r = DepthToSpace<blocksize=2>(x)", x=activations(1, 8, 3, 5))


FAMILIES = (
    convolutions,
    unquantized_between,
    products,
    deep_sixteen_bits,
    arithmetic,
    tables,
    pools,
    softmaxes,
    normalizations,
    movement,
)


@pytest.mark.parametrize("family", FAMILIES)
def test_integers_alone_come_within_one_step(wherry, tmp_path, family):
    batch = Batch.of(list(family()), tmp_path / "model.onnx")
    actual = wherry.run(batch.model, batch.inputs, "--dump-ir", tmp_path / "ir")
    assert_within_one_step(actual, batch.expected)
    assert float_layers(tmp_path / "ir") == []


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cortex-m0", "aarch64-linux"])
def test_other_targets_give_the_same_bits(wherry, tmp_path, target):
    cases = [case for family in FAMILIES for case in list(family())[::3]]
    batch = Batch.of(cases, tmp_path / "model.onnx")
    batch.expected = wherry.run(batch.model, batch.inputs)
    batch.check(wherry, "-t", target, "--on", "qemu")


def test_products_of_sixteen_bits_have_sums_of_32(wherry, tmp_path):
    batch = Batch.of(list(deep_sixteen_bits()), tmp_path / "model.onnx")
    wherry("compile", batch.model, "-o", tmp_path / "model.so", "--dump-ir", tmp_path)
    (narrowed,) = tmp_path.glob("*-narrow-products.mlir")
    types = re.findall(
        r"graph.(?:conv|matmul)\(.*: \(.*?x(\w?i\d+)>.*x(i\d+)>", narrowed.read_text()
    )
    assert set(types) == {("i16", "i32")}


def test_what_integers_cannot_do_stays_in_floats(wherry, tmp_path):
    by_channel = replace(X, scale=floats(*range(1, 7)) / 90, zero=np.arange(6, dtype=np.uint8))
    cases = [
        qdq("divide", "e = Exp(o); r = Div(x, e)", x=X, o=OTHER),
        qdq("normalize", "e = Exp(x); r = LayerNormalization(e, s)", x=ROWS, s=weights(37)),
        qdq("terms_differ_in_scale", f"r = {CONV}(x, w)", x=by_channel, w=W),
        qdq("float_part", "r = Concat<axis=1>(x, f)", x=ROWS, f=normal(5, 3)),
        qdq("float_input", "r = Relu(f)", np.int8, f=normal(5, 37)),
        qdq("scale_by_row", "r = Gather(w, i)", w=filters(37, 21, axis=0), i=np.array([6, 0, 36])),
    ]
    batch = Batch.of(cases, tmp_path / "model.onnx")
    actual = wherry.run(batch.model, batch.inputs, "--dump-ir", tmp_path / "ir")
    assert_within_one_step(actual, batch.expected)
    in_floats = {name.split("/")[0] for name in float_layers(tmp_path / "ir")}
    assert in_floats == {case.name for case in cases}


def test_float_results_come_from_integer_sums(wherry, tmp_path):
    shared = f"y = {CONV}(x, w, b); y2 = GlobalAveragePool(x); y3 = ArgMax<axis=1>(x); y4 = Abs(x)"
    case = dequantizing("shared", shared, x=X, w=W, b=weights(10))
    Batch.of([case], tmp_path / "model.onnx").check(wherry, "--dump-ir", tmp_path)
    lines = lowered(tmp_path)
    sums = [line for line in lines if "graph.conv " in line or "graph.reduce " in line]
    assert len(sums) >= 3 and not any("f32" in line for line in sums)


def test_sizes_may_be_symbolic(wherry, tmp_path):
    cases = [
        qdq("conv", f"c = {CONV}(x, w); r = Relu(c)", x=X, w=W),
        qdq("mean", "r = GlobalAveragePool(x)", x=X),
        qdq("softmax", "r = Softmax(x)", x=X),
        qdq("weighted", "t = Transpose<perm=[0, 1, 3, 2]>(o); r = MatMul(x, t)", x=X, o=OTHER),
    ]
    batch = Batch.of(cases, tmp_path / "model.onnx")
    model = onnx.load(batch.model)
    for given in model.graph.input:
        given.type.tensor_type.shape.dim[3].dim_param = "width"
    onnx.save(model, batch.model)
    wherry("compile", batch.model, "-o", tmp_path / "any.so", "--dump-ir", tmp_path / "ir")
    assert_within_one_step(wherry.run(tmp_path / "any.so", batch.inputs), batch.expected)
    assert float_layers(tmp_path / "ir") == []
