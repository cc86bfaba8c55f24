"""HVX kernels under QEMU, at sizes that fill some of 128 lanes, all of them, and more."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest

from harness import ROOT, tflite
from harness.cases import Batch, Case, Weight, model_of
from harness.models import write_model
from harness.quantized import activations, assert_within_one_step, biases, filters, integers, qdq

U8, I8, I16, I32 = np.uint8, np.int8, np.int16, np.int32
THERE = "-t", "hexagon-v68", "--on", "qemu"
SAME = "pads=[1, 1, 1, 1]"


def convolution(name, attributes, x, w, then="r = Identity(c)", **others):
    nodes = f"c = Conv<{attributes}>(x, w, b); {then}"
    b = biases(x, w, len(w.values))
    return qdq(name, nodes, x.values.dtype.type, x=x, w=w, b=b, **others)


def quick():
    x = activations(1, 133, 3, 5)
    yield convolution("pointwise", "group=1", x, filters(150, 133, 1, 1, axis=0))
    yield convolution("depthwise", f"{SAME}, group=133", x, filters(133, 1, 3, 3, axis=0))
    yield qdq("add", "r = Add(x, o)", x=x, o=activations(1, 133, 3, 5, span=3, seed=1))
    yield qdq("table", "r = Tanh(x)", I8, x=activations(3, 171, dtype=I8))
    yield qdq("max", f"r = MaxPool<kernel_shape=[3, 3], {SAME}>(x)", x=activations(1, 40, 4, 9))


def products():
    for dtype in U8, I8:
        name, x = dtype.__name__, activations(2, 64, 5, 7, dtype=dtype)
        w = filters(160, 64, 3, 3, dtype=dtype)
        yield convolution(f"dense_{name}", SAME, x, w, "r = Relu(c)")
        w = filters(64, 1, 5, 5, dtype=dtype)
        yield convolution(f"depthwise_{name}", "pads=[2, 2, 2, 2], strides=[2, 2], group=64", x, w)
    x = activations(1, 24, 6, 11)
    residual = "q = QuantizeLinear(c, s, z); d = DequantizeLinear(q, s, z); r = Add(d, x)"
    grid = {"s": Weight(np.float32(0.1)), "z": Weight(np.uint8(128))}
    yield convolution("residual", SAME, x, filters(24, 24, 3, 3, axis=0), residual, **grid)
    yield convolution("picture", SAME, activations(1, 3, 9, 10), filters(16, 3, 3, 3, axis=0))
    yield qdq("matrix", "r = MatMul(x, w)", x=activations(9, 130), w=filters(130, 259, axis=1))
    for dtype in U8, I8:
        w = replace(activations(2, 35, 140, dtype=dtype, seed=1), zero=dtype(7 * (dtype == U8)))
        yield qdq(f"run_time_{dtype.__name__}", "r = MatMul(x, w)", x=activations(2, 5, 35), w=w)


def pools():
    x = activations(1, 140, 6, 7, dtype=I8)
    yield qdq("average", f"r = AveragePool<kernel_shape=[3, 3], {SAME}>(x)", I8, x=x)
    yield qdq("max", "r = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(x)", I8, x=x)
    mean = "t = Transpose<perm=[0, 3, 1, 2]>(x); r = GlobalAveragePool(t)"
    yield qdq("global", mean, x=activations(2, 3, 4, 150))


def maps():
    for dtype in U8, I8, I16, I32:
        a, b = integers(3, 167, dtype=dtype), integers(167, dtype=dtype, seed=1)
        nodes = "y1 = Add(a, b); y2 = Mul(a, b); y3 = Max(a, b); y4 = Abs(a); y5 = BitwiseXor(a, b)"
        nodes += "; y6 = Cast<to=6>(a); y7 = Cast<to=3>(a); y8 = Concat<axis=1>(a, a, a)"
        yield Case(dtype.__name__, nodes, {"a": a, "b": b}, by_specification=True)
    for shape in (2, 150, 133), (1, 128, 256), (3, 20, 70):
        yield Case(f"turn{shape[1]}", "y = Transpose<perm=[0, 2, 1]>(x)", {"x": integers(*shape)})
    pads = Weight(np.array([1, 9, 2, 131]))
    yield Case("pad", "y = Pad(x, pads)", {"x": integers(4, 77), "pads": pads})
    nodes = "s = MatMulInteger(x, w); f = Cast<to=1>(s); y = Mul(f, by)"
    w, by = Weight(integers(20, 140, dtype=I8)), Weight(np.arange(140, dtype=np.float32))
    yield Case("float_maps", nodes, {"x": integers(5, 20), "w": w, "by": by})


def assert_same_bits(actual, expected):
    assert sorted(actual) == sorted(expected)
    assert not [name for name, due in expected.items() if not np.array_equal(actual[name], due)]


def slow(*families):
    return [pytest.param(family, marks=pytest.mark.slow) for family in families]


@pytest.mark.parametrize("family", [quick, *slow(products, pools)])
def test_quantised_operators_have_the_hosts_bits(wherry, tmp_path, family):
    batch = Batch.of(list(family()), tmp_path / "model.onnx")
    actual = wherry.run(batch.model, batch.inputs, *THERE)
    assert_within_one_step(actual, batch.expected)
    assert_same_bits(actual, wherry.run(batch.model, batch.inputs))


def test_uint8_depthwise_layers_whose_weights_need_nine_bits(wherry, tmp_path):
    """Their sums fill every pair of registers, which LLVM then copies and rewrites by halves."""
    model = tflite.Model()
    g = model.main
    for side, channels in (9, 72), (12, 96):
        x = g.given(integers(1, side, side, channels), scale=0.02)
        w = g.constant(integers(1, 3, 3, channels, seed=1), scale=2**-7, zero=120)
        result = {"dtype": U8, "scale": 0.1, "zero": 128}
        operands, options = [x, w, g.bias(channels, x, w)], {"stride_h": 1, "stride_w": 1}
        g.output(g.op("DEPTHWISE_CONV_2D", operands, result, "DepthwiseConv2D", **options))
    path = model.save(tmp_path / "model.tflite")
    tflite.assert_same(wherry.run(path, g.feeds, *THERE), tflite.Reference(path)(g.feeds))


@pytest.mark.slow
def test_maps_and_moves_are_exact(wherry, tmp_path):
    batch = Batch.of(list(maps()), tmp_path / "model.onnx")
    assert_same_bits(wherry.run(batch.model, batch.inputs, *THERE), batch.expected)


@pytest.mark.slow
def test_symbolic_sizes_and_threads_through_fastrpc(wherry, dsp, tmp_path):
    batch = Batch.of(list(quick()), tmp_path / "model.onnx")
    model = onnx.load(batch.model)
    inputs = {name: np.concatenate([x, ~x] * 9 + [x], -1) for name, x in batch.inputs.items()}
    for given in model.graph.input:
        given.type.tensor_type.shape.dim[-1].dim_param = given.name.split("/")[0]
    onnx.save(model, batch.model)
    wherry("compile", batch.model, "-t", "hexagon-v68", "-o", tmp_path / "any.so")
    actual = wherry.run(tmp_path / "any.so", batch.inputs, env=dsp.env())
    assert_within_one_step(actual, batch.expected)
    actual = wherry.run(tmp_path / "any.so", inputs, "--threads", 4, env=dsp.env())
    assert_same_bits(actual, wherry.run(batch.model, inputs))


def test_hvx_is_used_unless_it_is_turned_off(wherry, tmp_path):
    product = qdq("a", "r = MatMul(x, w)", x=activations(1, 64), w=filters(64, 128, axis=1))
    table = qdq("b", "r = Tanh(x)", x=activations(256))
    onnx.save(model_of([product, table]), tmp_path / "m.onnx")
    wanted = ["vrmpy(", "vmpyo(", "vlut32(", "l2fetch(", "vmem("]
    for target, due in ("hexagon-v66", wanted), ("hexagon-v66,features=-hvx", []):
        wherry("compile", tmp_path / "m.onnx", "-t", target, "-o", tmp_path / "m.s")
        assert [name for name in wanted if name in (tmp_path / "m.s").read_text()] == due


# It puts each tensor against a page that cannot be touched, and prints the output's page.
GUARDED = r"""
#include "m.h"
static _Alignas(M_ARENA_ALIGN) uint8_t arena[M_ARENA_BYTES + 1];
enum { PAGE = 65536, READ = 63, WRITE = 64, EXIT = 93, MPROTECT = 226 };
static _Alignas(PAGE) uint8_t pages[5][PAGE];

static long call(long number, long a, long b, long c) {
  register long r6 asm("r6") = number, r0 asm("r0") = a, r1 asm("r1") = b, r2 asm("r2") = c;
  asm volatile("trap0(#1)" : "+r"(r0) : "r"(r6), "r"(r1), "r"(r2) : "memory");
  return r0;
}

void _start(void) {
  long wrong = 0;
  for (int page = 0; page < 5; page += 2)
    wrong |= call(MPROTECT, (long)pages[page], PAGE, 0);
  for (int end = 0; end < 2; ++end) {
    uint8_t* x = pages[1] + end * (PAGE - M_INPUT0_ELEMENTS);
    call(READ, 0, (long)x, M_INPUT0_ELEMENTS);
    wrong |= m_run(arena, x, pages[3] + end * (PAGE - M_OUTPUT0_ELEMENTS));
  }
  call(WRITE, 1, (long)pages[3], PAGE);
  call(EXIT, wrong != 0, 0, 0);
}
"""


def test_nothing_beside_a_tensor_is_touched(wherry, tmp_path):
    graph = "g (uint8[3,139] x) => (uint8[3,139] y) { y = Add(x, w) }"
    x, w = integers(3, 139), integers(139, seed=1)
    model = write_model(tmp_path / "m.onnx", graph, w=w)
    wherry("compile", model, "-t", "hexagon-v66", "-o", tmp_path / "m.a")
    (tmp_path / "main.c").write_text(GUARDED)
    clang = "clang-22 --target=hexagon-unknown-linux-musl -mcpu=hexagonv66 -O1 -ffreestanding"
    link = "-nostdlib -static -fuse-ld=lld main.c m.a"
    subprocess.run(f"{clang} {link}".split(), cwd=tmp_path, check=True)
    run = ["qemu-hexagon", tmp_path / "a.out"]
    page = subprocess.check_output(run, input=x.tobytes() * 2, timeout=60)
    assert page == (x + w).tobytes() + bytes(65536 - 2 * x.size) + (x + w).tobytes()


@pytest.mark.slow
def test_int8_mobilenet_v2_has_the_hosts_bits(wherry, tmp_path):
    bench, model = ROOT / "bench", tmp_path / "mobilenet_v2_int8.onnx"
    graph = bench / "graphs/mobilenet_v2.graph.onnx"
    subprocess.run([sys.executable, bench / "fill.py", tmp_path, graph], check=True)
    floats = tmp_path / "mobilenet_v2.onnx"
    subprocess.run([sys.executable, bench / "int8_models.py", floats], check=True)
    inputs = dict(np.load(model.with_suffix(".inputs.npz")))
    here = wherry.run(model, inputs)
    assert all(len(np.unique(scores)) > 100 for scores in here.values())
    assert_same_bits(wherry.run(model, inputs, *THERE), here)
