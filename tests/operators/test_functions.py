"""The inline polynomials against NumPy and the C library, across each type's whole range."""

import math

import numpy as np
import pytest

from harness.models import write_model

# Each function, the largest magnitude at which it is held to the bound, and its bound in ulps.
FUNCTIONS = {
    "Exp": (np.exp, np.inf, 4),
    "Log": (np.log, np.inf, 4),
    "Tanh": (np.tanh, np.inf, 8),
    "Erf": (np.vectorize(math.erf), np.inf, 24),
    "Sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 80, 6),
    "Sin": (np.sin, 1e5, 4),
    "Cos": (np.cos, 1e5, 4),
    "Atan": (np.arctan, np.inf, 6),
}


@pytest.mark.parametrize(("dtype", "name"), [(np.float32, "float"), (np.float64, "double")])
def test_errors_are_a_few_ulps(wherry, tmp_path, dtype, name):
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    sizes = 2 ** random.uniform(limits.minexp, limits.maxexp - 1, 20000)
    ordinary = random.standard_normal(40000) * random.choice([0.5, 3, 30, 3000], 40000)
    x = np.concatenate([sizes, -sizes, ordinary, [0, np.inf, -np.inf, np.nan]]).astype(dtype)
    outputs = ", ".join(f"{name}[{x.size}] {op}_" for op in FUNCTIONS)
    nodes = "\n".join(f"{op}_ = {op}(x)" for op in FUNCTIONS)
    model = write_model(tmp_path / "m.onnx", f"g ({name}[{x.size}] x) => ({outputs}) {{{nodes}}}")
    actual = wherry.run(model, {"x": x})

    worst = {}
    for op, (function, largest, bound) in FUNCTIONS.items():
        held = ~(np.abs(x) > largest) | (op in ("Sin", "Cos") and dtype == np.float32)
        with np.errstate(all="ignore"):
            got, due = actual[f"{op}_"][held], function(x[held].astype(np.float64)).astype(dtype)
        finite = np.isfinite(due)
        np.testing.assert_array_equal(got[~finite], due[~finite], err_msg=op)
        ulps = np.abs(got[finite] - due[finite]) / np.spacing(np.abs(due[finite]))
        if not ulps.max() <= bound:
            worst[op] = ulps.max()
    assert not worst


@pytest.mark.parametrize(("dtype", "name"), [(np.float32, "float"), (np.float64, "double")])
def test_powers_are_exact_where_they_can_be_and_else_within_an_ulp(wherry, tmp_path, dtype, name):
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    exact = [
        (root**degree, power / degree, root**power)
        for root in range(2, 300)
        for degree in (1, 2, 4, 8)
        for power in range(1, 54)
        if root ** max(degree, power) < 2 ** (limits.nmant + 1)
    ]
    exact += [(2, k, 2.0**k) for k in range(limits.minexp, limits.maxexp)]
    exact += [(0.25, k / 2, 2.0**-k) for k in range(-99, 99)] + [(-3, 5, -243), (-1.5, 2, 2.25)]
    bases = 2 ** (random.uniform(-1, 1, 20000) * random.choice([1e-3, 1, 100], 20000))
    exponents = random.uniform(-1, 1, 20000) * 100 / np.log2(bases)
    edges = [0, -0.0, 0.5, 1, -1, 2, -2, 3, -0.5, 1e30, -1e30, np.inf, -np.inf, np.nan]
    pairs = [row[:2] for row in exact] + [(a, b) for a in edges for b in edges]
    x, y = np.concatenate([pairs, np.stack([bases, exponents], axis=1)]).astype(dtype).T.copy()
    graph = f"g ({name}[{x.size}] x, {name}[{x.size}] y) => (z) {{ z = Pow(x, y) }}"
    got = wherry.run(write_model(tmp_path / "m.onnx", graph), {"x": x, "y": y})["z"]

    np.testing.assert_array_equal(got[: len(exact)], np.array([row[2] for row in exact], dtype))
    with np.errstate(all="ignore"):
        due = np.power(x.astype(np.longdouble), y).astype(dtype)
    finite = np.isfinite(due)
    np.testing.assert_array_equal(got[~finite], due[~finite])
    assert (np.abs(got[finite] - due[finite]) <= np.spacing(np.abs(due[finite]))).all()


def test_roots_and_logarithms_of_powers_truncate_to_whole_numbers(wherry, tmp_path):
    graph = """g (float[9] tens, float[16] cubes) => (digits, roots) {
        logs = Log(tens)
        unit = Log(ten)
        digits = Div(logs, unit)
        roots = Pow(cubes, third)
    }"""
    model = write_model(tmp_path / "m.onnx", graph, ten=np.float32(10), third=np.float32(1 / 3))
    got = wherry.run(
        model, {"tens": 10 ** np.r_[:9].astype("f4"), "cubes": np.r_[:16].astype("f4") ** 3}
    )
    assert got["digits"].astype(int).tolist() == list(range(9))
    assert got["roots"].astype(int).tolist() == list(range(16))
