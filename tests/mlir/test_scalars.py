"""Each operation of arith and math, on tensors and as written."""

import math

import numpy as np
import pytest

from harness.mlir import Cases, assert_close, element, integers

X = np.array(
    [0, -0.0, 1e-7, -3e-4, 0.3, -0.5, 0.999, 1, -1, 1.5, 2.5, -7.25, 20, np.inf, -np.inf, np.nan]
)
Y = np.array([0, -1, 2, -3, 0.3, 0.5, np.nan, -0.0, 2, -2, 1, 3, -0.5, np.inf, 2, 1])

TRIGONOMETRY = ["cos", "cosh", "sin", "sinh", "tan", "tanh"]
LIBRARY = {
    **{name: getattr(np, name) for name in ["cbrt", "exp", "exp2", "expm1"]},
    **{name: getattr(np, name) for name in ["log", "log10", "log1p", "log2"]},
    **{name: getattr(np, name) for name in TRIGONOMETRY},
    **{f"a{name}": getattr(np, f"arc{name}") for name in TRIGONOMETRY},
    "atan2": np.arctan2,
    "erf": np.vectorize(math.erf),
    "powf": np.power,
    "round": lambda x: np.copysign(np.floor(abs(x) + 0.5), x),
}
INSTRUCTIONS = {
    "math.absf": np.abs,
    "math.ceil": np.ceil,
    "math.copysign": np.copysign,
    "math.floor": np.floor,
    "math.roundeven": np.rint,
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
    "math.sqrt": np.sqrt,
    "math.trunc": np.trunc,
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.negf": np.negative,
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
}
FUNCTIONS = {**{f"math.{name}": fn for name, fn in LIBRARY.items()}, **INSTRUCTIONS}


def applied(name, dtype):
    """An operation's operands as text, and what NumPy makes of them in double precision."""
    count = getattr(FUNCTIONS[name], "nin", 1)
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[name](*[v.astype(dtype).astype(np.float64) for v in (X, Y)[:count]])
        return ", ".join(["%x", "%y"][:count]), exact.astype(dtype)


def assert_each_close(actual, expected, name):
    for at in range(len(expected)):
        assert_close(actual[at], expected[at], f"{name} of {X[at]}, {Y[at]}")


def test_float_functions_on_tensors(wherry, tmp_path):
    cases = Cases()
    given = {"x": X.astype(np.float32), "y": Y.astype(np.float32)}
    for name in FUNCTIONS:
        operands, expected = applied(name, np.float32)
        cases.add(name.split(".")[1], f"%r = {name} {operands} : $r", expected, **given)
    unordered = np.isnan(X) | np.isnan(Y)
    relations = {"eq": X == Y, "gt": X > Y, "ge": X >= Y, "lt": X < Y, "le": X <= Y, "ne": X != Y}
    holds = {"ord": ~unordered, "uno": unordered}
    for name, value in relations.items():
        holds |= {f"o{name}": value & ~unordered, f"u{name}": value | unordered}
    for name, value in holds.items():
        cases.add(name, f"%r = arith.cmpf {name}, %x, %y : $x", value, **given)
    for name in "isnan", "isinf", "isfinite":
        cases.add(name, f"%r = math.{name} %x : $x", getattr(np, name)(X), **given)
    cases.add(
        "erfc", "%r = math.erfc %x : $x", np.vectorize(math.erfc)(X).astype(np.float32), **given
    )
    cases.check(wherry, tmp_path)


def test_whole_roots_and_logarithms_are_exact_and_small_tails_keep_their_digits(wherry, tmp_path):
    cases, n = Cases(), np.arange(-64, 64)
    for name, x, due in [
        ("log2", 2.0**n, n),
        ("log10", 10.0 ** np.arange(11), np.arange(11)),
        ("cbrt", n**3, n),
    ]:
        text = f"%t = math.{name} %x : $x\n%r = arith.fptosi %t : $x to $r"
        cases.add(name, text, due.astype(np.int32), x=x.astype(np.float32))
    x = np.linspace(1, 6, 41, dtype=np.float32)
    tails = np.vectorize(math.erfc)(x).astype(np.float32)
    text = "%t = math.erfc %x : $x\n%r = arith.divf %t, %y : $r"
    cases.add("erfc", text, np.ones_like(x), x=x, y=tails)
    cases.check(wherry, tmp_path)


def test_integer_operations_read_signless_bits_as_they_say(wherry, tmp_path):
    x = np.append(integers(14, dtype=np.int8), np.int8([-128, 0]))
    y = np.append(integers(8, dtype=np.int8, high=-1), integers(8, dtype=np.int8, low=1))
    ux, uy, bits = x.view(np.uint8), y.view(np.uint8), np.arange(16, dtype=np.int8) % 8
    wide = x.astype(np.int32)
    cases = Cases()
    for name, value in {
        "addi": x + y, "subi": x - y, "muli": x * y, "andi": x & y, "ori": x | y, "xori": x ^ y,
        "divsi": np.trunc(wide / y), "divui": ux // uy, "remsi": np.fmod(x, y), "remui": ux % uy,
        "floordivsi": wide // y, "ceildivsi": -(-wide // y), "ceildivui": np.ceil(ux / uy),
        "maxsi": np.maximum(x, y), "maxui": np.maximum(ux, uy),
        "minsi": np.minimum(x, y), "minui": np.minimum(ux, uy),
    }.items():  # fmt: skip
        cases.add(
            name, f"%r = arith.{name} %x, %y : $r", value.astype(np.int64).astype(np.int8), x=x, y=y
        )
    for name, value in {"shli": x << bits, "shrsi": x >> bits, "shrui": ux >> bits}.items():
        cases.add(name, f"%r = arith.{name} %x, %y : $r", value.astype(np.int8), x=x, y=bits)
    for name, value in {
        "eq": x == y, "ne": x != y, "slt": x < y, "sle": x <= y, "sgt": x > y, "sge": x >= y,
        "ult": ux < uy, "ule": ux <= uy, "ugt": ux > uy, "uge": ux >= uy,
    }.items():  # fmt: skip
        cases.add(name, f"%r = arith.cmpi {name}, %x, %y : $x", value, x=x, y=y)
    for name, count in {
        "ctpop": int.bit_count,
        "ctlz": lambda v: 8 - v.bit_length(),
        "cttz": lambda v: (v & -v).bit_length() - 1 if v else 8,
    }.items():
        cases.add(name, f"%r = math.{name} %x : $r", np.int8([count(int(v)) for v in ux]), x=x)
    odd = x % 2 == 1
    for at, (name, given, value) in enumerate([
        ("extsi", x, wide), ("extui", x, ux.astype(np.int32)), ("trunci", wide * 5, x * 5),
        ("sitofp", x, x.astype(np.float32)), ("uitofp", x, ux.astype(np.float32)),
        ("fptosi", x / 3, np.trunc(x / 3).astype(np.int8)), ("fptoui", ux + 0.5, x),
        ("trunci", x, odd),
        ("extsi", odd, -odd.astype(np.int8)), ("extui", odd, odd.astype(np.int8)),
        ("truncf", x / 3, (x / 3).astype(np.float16)),
        ("bitcast", x.astype(np.float32), x.astype(np.float32).view(np.int32)),
    ]):  # fmt: skip
        cases.add(f"{name}{at}", f"%r = arith.{name} %x : $x to $r", value, x=given)
    cases.add("bits", "%r = arith.addi %x, %y : $r", odd ^ (y > 0), x=odd, y=y > 0)
    cases.check(wherry, tmp_path)


@pytest.mark.parametrize(
    ("dtype", "args"),
    [
        (np.float32, []),
        (np.float16, []),
        pytest.param(np.float64, [], marks=pytest.mark.slow),
        pytest.param(np.float32, ["-t", "cortex-m3", "--on", "qemu"], marks=pytest.mark.slow),
    ],
)
def test_float_functions_as_written_need_no_library(wherry, tmp_path, dtype, args):
    # Each element is held to its own magnitude, so a formula that loses a small argument fails.
    one = element(dtype)
    row, table = f"memref<16x{one}>", f"memref<{len(FUNCTIONS)}x16x{one}>"
    steps = "".join(
        f"%v{at} = {name} {applied(name, dtype)[0]} : {one}\n"
        f"affine.store %v{at}, %out[{at}, %i] : {table}\n"
        for at, name in enumerate(FUNCTIONS)
    )
    model = tmp_path / "functions.mlir"
    model.write_text(f"""func.func @f(%xs: {row}, %ys: {row}, %out: {table}) {{
        affine.for %i = 0 to 16 {{
          %x = affine.load %xs[%i] : {row}
          %y = affine.load %ys[%i] : {row}
          {steps}
        }}
        return
    }}""")
    outputs = wherry.run(model, {"xs": X.astype(dtype), "ys": Y.astype(dtype)}, *args)["out"]
    for name, actual in zip(FUNCTIONS, outputs, strict=True):
        assert_each_close(actual, applied(name, dtype)[1], name)
