"""Products of block-quantised weights whose activations may be rounded to int8."""

import os

import numpy as np
import onnx
import pytest

from harness.back_ends import BACK_ENDS
from harness.cases import Case, Weight, model_of
from harness.models import normal
from harness.quantized import OPSET
from harness.random_attention import AttentionGraph
from harness.random_blocks import BlocksGraph, packed
from harness.random_gguf import random_gguf
from harness.random_models import onnx_model

COLUMNS, DEPTH = 96, 128
RANDOM = np.random.default_rng(0)
CODES = RANDOM.integers(0, 16, (COLUMNS, DEPTH))
SCALES = np.float32(RANDOM.uniform(-0.05, 0.05, (COLUMNS, DEPTH // 32)).astype(np.float16))
WEIGHTS = (CODES - 8) * np.float64(SCALES).repeat(32, 1)
HAS_BYTE_KERNELS = "-t", "x86-64-v3"


def product(path, x, level=4, more="", **operands):
    sizes = f"K={DEPTH}, N={COLUMNS}, bits=4, block_size=32, accuracy_level={level}"
    operands |= {
        "x": x,
        "w": Weight(packed(CODES, 4).reshape(COLUMNS, -1, 16)),
        "s": Weight(SCALES),
    }
    case = Case("p", f"y = com.microsoft.MatMulNBits<{sizes}>(x, w, s){more}", operands, OPSET)
    onnx.save(model_of([case]), path)
    return path, case.inputs()


def rounded(x):
    blocks = np.float64(x).reshape(-1, 32)
    steps = abs(blocks).max(1, keepdims=True) / 127
    return (np.rint(blocks / steps) * steps).reshape(x.shape)


@pytest.fixture
def with_bytes(wherry):
    BACK_ENDS["avx2"].skip_if_absent(wherry)


@pytest.mark.usefixtures("with_bytes")
@pytest.mark.parametrize(("level", "taken_as"), [(4, rounded), (0, np.float64)])
def test_only_accuracy_level_4_rounds(wherry, tmp_path, level, taken_as):
    # An outlier costs only its own block any digits.
    x = normal(6, DEPTH) * np.float32([1000] + [1] * (DEPTH - 1))
    x[1, 0] = 0
    made = wherry.run(*product(tmp_path / "model.onnx", x, level), *HAS_BYTE_KERNELS)["p/y"]
    assert np.all(abs(made - taken_as(x) @ WEIGHTS.T) < 2e-6 * abs(x) @ abs(WEIGHTS.T))


@pytest.mark.usefixtures("with_bytes")
def test_rounding_keeps_zeros_and_what_is_no_number(wherry, tmp_path):
    x = normal(5, DEPTH)
    x[0], x[1, 40], x[2, 127], x[3] = 0, np.nan, np.inf, 1e-41
    made = wherry.run(*product(tmp_path / "model.onnx", x), *HAS_BYTE_KERNELS)["p/y"]
    assert not made[0].any() and np.isnan(made[1]).all() and not np.isfinite(made[2]).any()
    assert abs(made[3]).max() < 1e-37 and np.isfinite(made[4]).all()


def test_check_allows_for_the_rounding_and_little_more(wherry, tmp_path):
    x = normal(8, DEPTH)
    model, inputs = product(tmp_path / "model.onnx", x)
    np.savez(tmp_path / "in.npz", **inputs)
    check = "check", model, "-i", tmp_path / "in.npz"
    wherry(*check)

    def actual(y):
        np.savez(tmp_path / "out.npz", **{"p/y": np.float32(y)})
        return "--actual", tmp_path / "out.npz"

    wherry(*check, *actual(rounded(x) @ WEIGHTS.T))
    # One weight in each column is a step off.
    faulty = WEIGHTS.copy()
    faulty[:, 0] += SCALES[:, 0]
    wherry(*check, *actual(rounded(x) @ faulty.T), status=1)


@pytest.mark.parametrize("target", ["host", "vulkan"])
def test_tied_embeddings_are_stored_once(wherry, tmp_path, target):
    lookup = "; y2 = com.microsoft.GatherBlockQuantized<block_size=32, bits=4>(t, i, s)"
    table = {"t": Weight(packed(CODES, 4)), "i": np.array([3, 5])}
    model, _ = product(tmp_path / "model.onnx", normal(1, DEPTH), more=lookup, **table)
    wherry("compile", model, "-t", target, "-o", tmp_path / "model.so")
    layers = wherry.json("inspect", tmp_path / "model.so")["kernels"]
    assert sum(layer["weight_bytes"] for layer in layers) < 1.1 * COLUMNS * DEPTH * 4.5 / 8


def seeds_for(name, count):
    """Each back end has a few of its own, unless WHERRY_BLOCK_SEEDS=FIRST..END gives them."""
    if chosen := os.environ.get("WHERRY_BLOCK_SEEDS"):
        return range(*map(int, chosen.split("..")))
    return range(first := 21 * list(BACK_ENDS).index(name), first + count)


# Any back end takes WHERRY_BLOCK_SEEDS. Without it, these have the kernels that differ most.
SWEPT = [name for name, back_end in BACK_ENDS.items() if not back_end.bare_metal]
USUAL = ["avx2", "avx_vnni", "avx512_vnni", "dotprod", "i8mm", "rvv", "hvx", "wasm", "vulkan"]
NAMES = SWEPT if "WHERRY_BLOCK_SEEDS" in os.environ else USUAL


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["products", "attention"])
@pytest.mark.parametrize("name", NAMES)
def test_more_random_graphs(wherry, tmp_path, name, kind):
    back_end, seeds = BACK_ENDS[name], seeds_for(name, {"products": 5, "attention": 1}[kind])
    back_end.skip_if_absent(wherry)
    graph, faults = BlocksGraph if kind == "products" else AttentionGraph, []
    for first in range(0, len(seeds), 30):
        model = onnx_model(list(map(graph, seeds[first : first + 30])), tmp_path / "random.onnx")
        faults += model.faults(back_end.run(wherry, model.path, model.inputs))
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "dotprod")) for name in NAMES]
)
def test_random_products_of_gguf_types(wherry, tmp_path, name):
    back_end, faults = BACK_ENDS[name], []
    back_end.skip_if_absent(wherry)
    for seed in seeds_for(name, 1):
        model = random_gguf(seed, tmp_path)
        logits = back_end.run(wherry, model.path, model.inputs, *model.flags)["logits"]
        faults += [f"seed {seed}: {fault}" for fault in model.faults({"logits": logits})]
    assert not faults, "\n".join(faults)
