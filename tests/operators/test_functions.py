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
        held = ~(np.abs(x) > largest)
        with np.errstate(all="ignore"):
            got, due = actual[f"{op}_"][held], function(x[held].astype(np.float64)).astype(dtype)
        finite = np.isfinite(due)
        np.testing.assert_array_equal(got[~finite], due[~finite], err_msg=op)
        ulps = np.abs(got[finite] - due[finite]) / np.spacing(np.abs(due[finite]))
        if not ulps.max() <= bound:
            worst[op] = ulps.max()
    assert not worst
