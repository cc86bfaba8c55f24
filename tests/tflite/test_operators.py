"""Each operator alone, against LiteRT's reference kernels."""

import re
from collections import defaultdict

import numpy as np
import pytest

from harness import ROOT
from harness.tflite import Model, OpResolverType, Reference, assert_same, micro_outputs
from harness.tflite_state import FAMILIES
from harness.tflite_table import (
    CASES,
    I8,
    I16,
    U8,
    dense,
    local_response_model,
    model_of,
    sparse_model,
)

# The other types of each family are left to the slow suite.
QUICK = {"products": ["int8"], "pools": ["int8"], "movement": ["float32"], "weights": ["float32"]}
QUICK |= {"arithmetic": ["int8"], "functions": ["int8", "int16"], "conversions": ["int8"]}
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
    imported = set(re.findall(r'\{(?:\.name = )?"([A-Z][A-Za-z_0-9]+)",', sources))
    section = (ROOT / "docs/tflite.md").read_text().split("## Operators")[1].split("\n## ")[0]
    rows = [line.split("|")[2] for line in section.splitlines() if line.startswith("|")]
    assert imported == set(re.findall(r"`(\w+)`", "".join(rows)))
    # These are the models whose every output is held to LiteRT's, in this folder's tests.
    run = local_response_model().operators_in_use() | sparse_model().operators_in_use()
    for cases in *CASES.values(), *FAMILIES.values():
        run |= model_of(cases)[0].operators_in_use()
    assert imported - run == set()


def test_an_operator_that_no_output_needs_is_not_in_use():
    model = Model()
    g = model.main
    x = g.op("NEG", [g.input((2,))])
    g.op("ABS", [x])
    g.output(g.op("EXP", [x]))
    assert model.operators_in_use() == {"NEG", "EXP"}
