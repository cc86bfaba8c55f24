"""Each operator alone, against LiteRT's reference kernels."""

import re
from collections import defaultdict

import numpy as np
import pytest

from harness import ROOT, tflite_flex, tflite_mediapipe, tflite_stablehlo, tflite_table
from harness.tflite import Model, OpResolverType, Reference, assert_same, micro_outputs
from harness.tflite_mutants import single_cases
from harness.tflite_table import (
    CASES,
    F32,
    I8,
    I16,
    U8,
    dense,
    local_response_model,
    model_of,
    random_model,
    sparse_model,
)

# The other types of each family are left to the slow suite.
QUICK = {"products": ["int8"], "pools": ["int8"], "movement": ["float32"], "weights": ["float32"]}
QUICK |= {"arithmetic": ["int8"], "functions": ["int8", "int16"], "conversions": ["int8"]}
QUICK |= {"groups": ["float32"]}
BATCHES = [
    pytest.param(family, dtype, marks=[] if dtype in QUICK[family] else pytest.mark.slow)
    for family, dtype in CASES
]


def integer_cases():
    by_type = defaultdict(list)
    for (family, dtype), cases in CASES.items():
        if dtype in (I8, U8, I16) and family != "conversions":
            by_type[dtype] += cases
    return by_type


@pytest.mark.parametrize(("family", "dtype"), BATCHES)
def test_answers_are_the_reference_kernels(wherry, tmp_path, family, dtype):
    model, steps = model_of(CASES[family, dtype])
    path, feeds = model.save(tmp_path / "model.tflite"), model.main.feeds
    ours = wherry.run(path, feeds, "--round-once", "--dump-ir", tmp_path)
    assert_same(ours, Reference(path)(feeds), steps)
    if dtype in (I8, U8, I16) and family != "conversions":
        (kernels,) = tmp_path.glob("*-kernels.mlir")
        assert not re.search(r"[ x<(]b?f(16|32|64)\b", kernels.read_text())


IN_LITERT = tflite_stablehlo.IN_LITERT | tflite_table.IN_LITERT


@pytest.mark.parametrize("family", IN_LITERT)
def test_what_has_no_reference_kernel_is_the_usual_ones(wherry, tmp_path, family):
    model, _ = model_of(IN_LITERT[family])
    path, feeds = model.save(tmp_path / "model.tflite"), model.main.feeds
    reference = Reference(path, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    assert_same(wherry.run(path, feeds), reference(feeds))


IN_NUMPY = tflite_flex.IN_NUMPY | tflite_mediapipe.IN_NUMPY | tflite_stablehlo.IN_NUMPY


@pytest.mark.parametrize(
    "family", [pytest.param(f, marks=[] if f == "flex" else pytest.mark.slow) for f in IN_NUMPY]
)
def test_what_litert_cannot_run_is_numpys(wherry, tmp_path, family):
    model, steps = model_of(IN_NUMPY[family])
    ours = wherry.run(model.save(tmp_path / "model.tflite"), model.main.feeds)
    assert_same(ours, {name: model.main.expected[name] for name in steps})


@pytest.mark.slow
def test_a_list_has_any_length_and_batch_in_a_planned_arena(wherry, tmp_path):
    model = Model()
    g = model.main
    x = g.parameter(F32, (1, 1, 3), name="x", shape_signature=[-1, -1, 3])
    g.output(y := tflite_flex.recurrence(g, x, np.zeros((1, 1, 3))))
    path = model.save(tmp_path / "model.tflite")
    wherry("compile", path, "--dim", "*=1..9", "-o", tmp_path / "model.so")
    a = g.random.uniform(-1, 1, (7, 4, 3)).astype(F32)
    assert_same(wherry.run(tmp_path / "model.so", {"x": a}), {g.name(y): a.cumsum(0)})
    wherry("compile", path, "--shape", "x=7x4x3", "-t", "cortex-m4", "-o", tmp_path / "model.a")


@pytest.mark.parametrize("dtype", [I8, I16])
def test_a_tiny_output_scale_saturates(wherry, tmp_path, dtype):
    """A channel that calibration never saw move has one. LiteRT's shift overflows there."""
    model = Model()
    g, limits = model.main, np.iinfo(dtype)
    values = np.array([[-100, -1, 0, 1, 100]])
    x, unit = g.given(values, dtype=dtype, scale=0.1), g.constant(np.eye(5), I8, scale=0.5)
    for scale in 1e-7, 1e-12, 1e-30:
        y = {"dtype": dtype, "scale": scale}
        g.output(g.op("FULLY_CONNECTED", [x, unit, None], y, "FullyConnected"))
        g.output(g.op("MUL", [x, g.constant(3, dtype, scale=0.5)], y, "Mul"))
    results = wherry.run(model.save(tmp_path / "model.tflite"), g.feeds).values()
    assert [y.tolist() for y in results] == [[[*[limits.min] * 2, 0, *[limits.max] * 2]]] * 6


def test_fully_connected_rounds_as_tflite_micro_unless_told(wherry, tmp_path):
    model = Model()
    g = model.main
    for dtype, axis in (I8, None), (I8, 0), (I16, None):
        y = dense(g, dtype, shape=(300, 37), axis=axis)
        g.root.tensors[y.index].shape = [300, 21]
        g.output(y)
    path = model.save(tmp_path / "model.tflite")
    ours, litert = wherry.run(path, g.feeds), Reference(path)(g.feeds)
    assert_same(ours, micro_outputs(path, g.feeds))
    assert_same(ours, litert, steps=1)
    assert all((ours[name] != litert[name]).any() for name in litert)


def test_local_response_has_the_whole_window(wherry, tmp_path):
    """LiteRT's reference kernel leaves out the last tap, and its usual kernel does not."""
    model = local_response_model()
    g = model.main
    path = model.save(tmp_path / "model.tflite")
    assert_same(wherry.run(path, g.feeds), Reference(path, OpResolverType.BUILTIN)(g.feeds))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "target"),
    [
        (I8, "aarch64-linux"),
        (I8, "cortex-m0"),
        (I8, "cortex-m55"),
        (U8, "cortex-m4"),
        (U8, "riscv64-linux-rvv"),
        (I16, "riscv32"),
        (I16, "armv7-linux"),
    ],
)
def test_integers_are_the_same_bits_on_other_targets(wherry, tmp_path, dtype, target):
    cases = integer_cases()[dtype]
    for first in range(0, len(cases), 30):
        model, _ = model_of(cases[first : first + 30])
        path, feeds = model.save(tmp_path / f"{first}.tflite"), model.main.feeds
        there = wherry.run(path, feeds, "-t", target, "--on", "qemu")
        for name, value in wherry.run(path, feeds).items():
            np.testing.assert_array_equal(there[name], value, err_msg=name)


def test_every_operator_is_on_the_page_and_under_test():
    sources = "".join(map(lambda f: f.read_text(), (ROOT / "compiler/import/tflite").glob("*.cpp")))
    imported = set(re.findall(r'\{(?:\.name = )?"([A-Z][A-Za-z_0-9]+)",(?!\s*")', sources))
    section = (ROOT / "docs/tflite.md").read_text().split("## Operators")[1].split("\n## ")[0]
    rows = [line.split("|")[2] for line in section.splitlines() if line.startswith("|")]
    listed = set()
    for row in rows:
        prefix = re.match(r" `(\w+)\*`:", row)
        listed |= {(prefix[1] if prefix else "") + name for name in re.findall(r"`(\w+)`", row)}
    assert imported == listed
    # These are the models whose every output is held to a reference, in this folder's tests.
    run = local_response_model().operators_in_use() | sparse_model().operators_in_use()
    run |= model_of(single_cases())[0].operators_in_use() | random_model().operators_in_use()
    assert imported - run == set()


def test_an_operator_that_no_output_needs_is_not_in_use():
    model = Model()
    g = model.main
    x = g.op("NEG", [g.input((2,))])
    g.op("ABS", [x])
    g.output(g.op("EXP", [x]))
    assert model.operators_in_use() == {"NEG", "EXP"}
