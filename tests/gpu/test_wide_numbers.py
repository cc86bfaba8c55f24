"""int64 and float64 have NumPy's bits on a phone's GPU, which has neither."""

import numpy as np
import pytest

from harness.cases import model_of
from harness.models import onnxruntime_outputs, write_model
from harness.operator_table import case, fixed, scalar

RANDOM = np.random.default_rng(0)
COUNT = 1 << 13
LEAST, MOST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


def any_bits():
    return RANDOM.integers(0, 1 << 64, COUNT, np.uint64)


def pairs(corners, make):
    left, right = np.meshgrid(corners, corners)
    return np.append(left, make()), np.append(right, make())


def any_integers():
    """Of every length."""
    return any_bits().view(np.int64) >> RANDOM.integers(0, 64, COUNT)


def any_doubles():
    """Of every exponent, and near 1 with long runs of zeros, where sums cancel and tie."""
    near = RANDOM.standard_normal(COUNT) * 2.0 ** RANDOM.integers(-30, 30, COUNT)
    bits = RANDOM.integers(0, 53, COUNT).astype(np.uint64)
    return np.append(any_bits(), near.view(np.uint64) >> bits << bits).view(np.float64)


EDGES = [1, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**24 + 1, 2**53 + 1, 2**60 + 2**36 + 1, MOST]
A, B = pairs(np.int64([0, LEAST, *EDGES, *(-x for x in EDGES)]), any_integers)
U, V = A.view(np.uint64), B.view(np.uint64)
DIVISOR = np.where((B == 0) | ((B == -1) & (A == LEAST)), 3, B)
SIZES = np.float64([0, 5e-324, 2.0**-1022, 1e-45, 2.0**-53, 0.5, 1, 1.5, 2.5, 2.0**52 - 0.5, 1e308])
X, Y = pairs(np.concatenate([SIZES, -SIZES, [np.inf, -np.inf, np.nan]]), any_doubles)
FITTING = np.where(np.abs(X) < 2.0**62, X, 0)
SINGLES = any_bits().astype(np.uint32).view(np.float32)


def binary(op, function, a, b, name=""):
    return case(f"{op[:8]}{name}".replace("<", ""), f"y = {op}(a, b)", a=a, b=b), function


def unary(op, function, x, name=""):
    return case(name or op, f"y = {op}(x)", x=x), function


def truncated(a, b):
    return (a - np.fmod(a, b)) // b


INTEGERS = [
    *(binary(op, getattr(np, f), A, B) for op, f in [("Add", "add"), ("Sub", "subtract")]),
    binary("Mul", np.multiply, A, B),
    binary("Div", truncated, A, DIVISOR),
    binary("Mod", np.mod, A, DIVISOR),
    binary("Div", np.floor_divide, U, DIVISOR.view(np.uint64), "_unsigned"),
    binary("Less", np.less, A, B),
    binary("LessOrEqual", np.less_equal, U, V),
    binary("Equal", np.equal, A, A ^ (B & (1 << 32 | 1))),
    binary("Max", np.maximum, A, B),
    binary("BitwiseOr", np.bitwise_or, A, B),
    binary('BitShift<direction="LEFT">', np.left_shift, U, V % np.uint64(64), "_left"),
    binary('BitShift<direction="RIGHT">', np.right_shift, U, V % np.uint64(64), "_right"),
    unary("Cast<to=1>", np.float32, A, "to_float"),
    unary("Cast<to=1>", np.float32, U, "unsigned_to_float"),
    unary("Cast<to=7>", np.int64, np.float32(FITTING), "from_float"),
    unary("Cast<to=3>", np.int8, A, "narrow"),
    unary("Cast<to=7>", np.int64, A.astype(np.int16), "widen"),
    unary("ReduceSum<keepdims=0>", np.sum, A, "sum"),
    unary("ArgMin<keepdims=0>", np.argmin, B[500:], "position"),
    (
        case("running", "y = CumSum(x, axis)", x=A, axis=scalar(0, np.int64)),
        lambda x, _: x.cumsum(),
    ),
]
DOUBLES = [
    binary("Add", np.add, X, Y),
    binary("Sub", np.subtract, X, Y),
    binary("Mul", np.multiply, X, Y),
    binary("Div", np.divide, X, Y),
    binary("Less", np.less, X, Y),
    binary("Equal", np.equal, X, Y),
    unary("Floor", np.floor, X),
    unary("Ceil", np.ceil, X),
    unary("Round", np.rint, X),
    unary("Cast<to=1>", np.float32, X, "narrow"),
    unary("Cast<to=11>", np.float64, SINGLES, "widen"),
    unary("Cast<to=11>", np.float64, A, "from_integer"),
    unary("Cast<to=7>", np.int64, FITTING, "to_integer"),
    (case("largest", "y = ReduceMax(x, a)", x=FITTING, a=fixed(0)), lambda x, _: x.max(0)[None]),
]


def bits_of(x):
    """With one NaN for all."""
    x = np.asarray(x)
    return (np.where(np.isnan(x), x.dtype.type(np.nan), x) if x.dtype.kind == "f" else x).tobytes()


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        pytest.param(INTEGERS, "unkind", id="int64"),
        pytest.param(DOUBLES, "unkind", id="float64", marks=pytest.mark.slow),
        pytest.param(DOUBLES, "card", id="float64_in_int64", marks=pytest.mark.slow),
    ],
)
def test_exact_results(quick_gpu, tmp_path, table, kind):
    device, cases = quick_gpu.posing_as(kind), [each for each, _ in table]
    (tmp_path / "cases.onnx").write_bytes(model_of(cases).SerializeToString())
    module = device.compile(tmp_path / "cases.onnx")
    assert device.on_cpu(module) == {}
    actual = device.run(module, {k: v for each in cases for k, v in each.inputs().items()})
    with np.errstate(all="ignore"):
        expected = {f"{c.name}/y": function(*c.operands.values()) for c, function in table}
    assert [name for name, due in expected.items() if bits_of(actual[name]) != bits_of(due)] == []


def test_a_size_beyond_32_bits_is_whole(vulkan, tmp_path):
    graph = """g (float[n] x) => (int64[1] y) {
        n = Shape(x)  square = Mul(n, n)  cube = Mul(square, n)  y = Div(cube, seven) }"""
    model, phone = write_model(tmp_path / "m.onnx", graph, seven=np.int64([7])), vulkan
    module, inputs = phone.posing_as("phone").compile(model), {"x": np.zeros(70001, np.float32)}
    assert phone.on_cpu(module) == {}
    assert phone.run(module, inputs) == onnxruntime_outputs(model, inputs) == {"y": 70001**3 // 7}
