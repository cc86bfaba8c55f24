"""What must be exact is exact on a GPU that gives only what its API promises (unkind.h)."""

import re
import subprocess

import numpy as np
import pytest

from harness.cases import model_of
from harness.gpus import tool
from harness.models import write_model
from harness.operator_table import case, floats, scalar

RANDOM = np.random.default_rng(0)
TINY = np.finfo(np.float32).tiny
CORNERS = floats(np.nan, -np.nan, -np.inf, -3e38, -1, -1e-40, -0.0, 0, 1e-40, 1, 3e38, np.inf)
LEFT, RIGHT = (x.ravel() for x in np.meshgrid(CORNERS, CORNERS))
DIVISORS, QUOTIENTS = (x.ravel() for x in np.indices((256, 256), np.float32) + 1)
ROOTS = np.arange(2, 256, dtype=np.float32)
BASES, EXPONENTS = np.concatenate([ROOTS**2, ROOTS]), np.repeat(floats(0.5, 3), ROOTS.size)
HALVES = np.arange(1 << 16, dtype=np.uint16).view(np.float16)


def any_floats(least=TINY, count=1 << 16):
    """Of every exponent and both signs, with magnitudes from `least` to its reciprocal."""
    low, high = floats(least, 1 / least).view(np.uint32)
    sizes = RANDOM.integers(low, high, count, np.uint32).view(np.float32)
    return sizes * RANDOM.choice(floats(-1, 1), count)


def around_halves():
    """Each tie between two float16 values, and its neighbours."""
    exact = HALVES[:0x7C00].astype(np.float32)
    ties = np.append((exact[:-1] + exact[1:]) / 2, np.float32(65520))
    return np.concatenate([ties, -np.nextafter(ties, 0), np.nextafter(ties, np.inf)])


def quantized(x, s):
    return np.clip(np.rint(x / s), 0, 255).astype(np.uint8)


# Each case, and NumPy's function of its operands.
EXACT = [
    (case("whole", "y = Div(a, b)", a=DIVISORS * QUOTIENTS, b=DIVISORS), np.divide),
    (case("quotient", "y = Div(a, b)", a=any_floats(1e-18), b=any_floats(1e-18)), np.divide),
    (case("large", "y = Div(a, b)", a=floats(3e38, 0, 1, 0), b=floats(2e38, 3, 0, 0)), np.divide),
    (case("square", "y = Sqrt(x)", x=np.arange(4096, dtype=np.float32) ** 2), np.sqrt),
    (case("root", "y = Sqrt(x)", x=any_floats()), np.sqrt),
    (case("power", "y = Pow(a, b)", a=BASES, b=EXPONENTS), lambda a, b: a.astype(float) ** b),
    (case("narrow", "y = Cast<to=10>(x)", x=around_halves()), np.float16),
    (case("widen", "y = Cast<to=1>(x)", x=HALVES), np.float32),
    (case("less", "y = Less(a, b)", a=LEFT, b=RIGHT), np.less),
    (case("at_most", "y = LessOrEqual(a, b)", a=LEFT, b=RIGHT), np.less_equal),
    (case("equal", "y = Equal(a, b)", a=LEFT, b=RIGHT), np.equal),
    (case("larger", "y = Max(a, b)", a=LEFT, b=RIGHT), np.maximum),
    (case("is_nan", "y = IsNaN(x)", x=CORNERS), np.isnan),
    (case("mod", "y = Mod<fmod=1>(a, b)", a=any_floats(1e-30), b=any_floats(1e-30)), np.fmod),
    (
        case("odd_mod", "y = Mod<fmod=1>(a, b)", a=LEFT, b=np.where(abs(RIGHT) < 1, 0, RIGHT)),
        np.fmod,
    ),
    (
        case(
            "quantize",
            "y = QuantizeLinear(x, s)",
            x=np.arange(-8, 1032, dtype=np.float32) * 41 / 4,
            s=np.array(41, np.float32),
        ),
        quantized,
    ),
]


def run_cases(device, cases, folder):
    path = folder / "cases.onnx"
    path.write_bytes(model_of(cases).SerializeToString())
    module = device.compile(path)
    assert device.on_cpu(module) == {}
    return device.run(module, {k: v for each in cases for k, v in each.inputs().items()})


def test_exact_results(gpu, tmp_path):
    actual = run_cases(gpu.posing_as("unkind"), [each for each, _ in EXACT], tmp_path)
    with np.errstate(all="ignore"):
        expected = {f"{c.name}/y": function(*c.operands.values()) for c, function in EXACT}
    wrong = [k for k, due in expected.items() if not np.array_equal(actual[k], due, equal_nan=True)]
    assert not wrong


def test_exp_log_and_mod_need_no_rounding_mode_or_subnormal(gpu, tmp_path):
    x, tiny = np.linspace(-87, 88, 4096, dtype=np.float32), floats(1e-45, 1e-42, 1e-39, TINY)
    cases = [case("exp", "y = Exp(x)", x=x), case("log", "y = Log(x)", x=tiny)]
    cases += [case("mod", "y = Mod<fmod=1>(a, b)", a=scalar(3e38), b=tiny)]
    actual = run_cases(gpu.posing_as("unkind"), cases, tmp_path)
    np.testing.assert_allclose(actual["exp/y"], np.exp(x.astype(float)), rtol=1e-6)
    np.testing.assert_allclose(actual["log/y"], np.log(tiny.astype(float)), rtol=1e-6)
    np.testing.assert_allclose(actual["mod/y"], np.fmod(np.float32(3e38), tiny), atol=TINY)


def test_sines_of_any_size_need_no_float64(gpu, tmp_path):
    # The last is the float32 that is nearest to a multiple of a quarter turn.
    turns = np.float32(np.arange(1, 4096) * np.pi / 4)
    x = np.concatenate(
        [any_floats(), turns, np.delete(CORNERS, [5, 8]), floats(16367173 * 2.0**72)]
    )
    cases = [case("sin", "y = Sin(x)", x=x), case("cos", "y = Cos(x)", x=x)]
    actual = run_cases(gpu.posing_as("unkind"), cases, tmp_path)
    with np.errstate(invalid="ignore"):
        for name, function in ("sin", np.sin), ("cos", np.cos):
            np.testing.assert_allclose(actual[f"{name}/y"], function(np.float64(x)), rtol=3e-7)


def test_long_sums_do_not_drift(gpu, tmp_path):
    """One running float32 sum of these is 4e-4 off."""
    tenths = np.full((4, 50000), 0.1, np.float32)
    cases = [
        case("product", "y = MatMul(a, b)", a=tenths, b=np.ones((50000, 4), np.float32)),
        case("pool", "y = AveragePool<kernel_shape=[49999]>(x)", x=tenths[None]),
    ]
    actual = run_cases(gpu.posing_as("phone"), cases, tmp_path)
    np.testing.assert_allclose(actual["product/y"], 5000, rtol=2e-5)
    np.testing.assert_allclose(actual["pool/y"], 0.1, rtol=2e-5)


# The device's own instructions, in place of the sum in a kernel. T is the type of A and B, and Y is
# the result. With each go operands, and what IEEE 754 makes of them.
PLAIN = {
    "division": ("A / B", "Y = OpFDiv T A B", 41, 41, 1),
    "rounding": ("A + B", "Y = OpFAdd T A B", 0.75, 12582912, 12582913),
    "subnormal": ("A * B", "Y = OpFMul T A B", 2.0**-140, 2.0**40, 2.0**-100),
    "comparison": (
        "0;\nint v9999 = -(A < B);\nY = v9999 ? A : B",
        "%less = OpFOrdLessThan %bool A B\nY = OpSelect T %less A B",
        np.nan,
        2,
        2,
    ),
    "float16": (
        "0; ushort h;\nvstore_half(A, 0, (half*)&h);\nY = vload_half(0, (half*)&h)",
        "%pair = OpCompositeConstruct %two A B\n%h = OpExtInst %uint %1 PackHalf2x16 %pair\n"
        "%back = OpExtInst %two %1 UnpackHalf2x16 %h\nY = OpCompositeExtract T %back 0",
        2051.5,
        0,
        2052,
    ),
}


def with_plain_instruction(api, folder, in_c, in_spirv):
    def spell(pattern, **names):
        return re.sub(r"\b[ABTY]\b", lambda found: names[found[0]], pattern)

    if api == "opencl":
        code, sum_of = (
            (folder / "kernels.cl").read_text(),
            r"float (?P<Y>\w+) = (?P<A>\w+) \+ (?P<B>\w+)",
        )
        edited = re.sub(sum_of, lambda m: spell(f"float Y = {in_c}", **m.groupdict()), code)
        (folder / "plain").write_text(edited)
    else:
        code = subprocess.check_output([tool("spirv-dis"), folder / "k0.spv"], text=True)
        code = code.replace("OpTypeFloat 32", "OpTypeFloat 32\n%two = OpTypeVector %float 2")
        sum_of = r"(?P<Y>%\w+) = OpFAdd (?P<T>%\w+) (?P<A>%\w+) (?P<B>%\w+)"
        edited = re.sub(sum_of, lambda m: spell(in_spirv, **m.groupdict()), code)
        command = [tool("spirv-as"), "--target-env", "spv1.0", "-", "-o", folder / "plain"]
        subprocess.run(command, input=edited, text=True, check=True)
    return {"DOUBLE_KERNEL": str(folder / "plain")}


@pytest.mark.slow
@pytest.mark.parametrize("instruction", PLAIN)
def test_the_unkind_gpu_spoils_the_plain_instruction(wherry, gpu, tmp_path, instruction):
    in_c, in_spirv, a, b, due = PLAIN[instruction]
    graph = "g (float[1] a, float[1] b) => (float[1] y) { y = Add(a, b) }"
    model, module = write_model(tmp_path / "add.onnx", graph), tmp_path / "add.so"
    wherry("compile", model, "-t", f"host,gpu={gpu.api}", "-o", module, "--dump-ir", tmp_path)
    env = with_plain_instruction(gpu.api, tmp_path, in_c, in_spirv)
    kind, unkind = (
        wherry.run(module, {"a": floats(a), "b": floats(b)}, env=gpu.posing_as(pose).env | env)["y"]
        for pose in ("phone", "unkind")
    )
    assert unkind != due
    # The driver underneath may itself flush subnormals or truncate.
    assert kind == due or (gpu.api == "vulkan" and instruction in ("subnormal", "float16"))
