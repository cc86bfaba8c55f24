"""Each feature of a device is in the kernels just when the target has it, and changes no answer."""

import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from harness.cases import Batch, Weight
from harness.gpu_products import of_bytes, of_halves
from harness.gpus import through_double, tool
from harness.models import assert_outputs_match, normal, onnxruntime_outputs, write_model
from harness.operator_table import case, weights, whole

slow = pytest.mark.slow
F16 = ["--precision", "f16"]
MATRICES = "float16+subgroup:8+matrix:8"
EVERY = f"{MATRICES}+dot+images:1000000"

# By feature, what shows it in SPIR-V and in OpenCL C.
SIGNS = {
    "float16": (r"OpExtInst %v4half %\w+ Fma", r"half4 \w+ = \w+ \* \w+ \+"),
    "dot": ("OpSDot", r"dotBytes\(v"),
    "images": ("OpImageFetch", "read_image"),
    "subgroup": ("OpGroupNonUniformShuffleXor", "sub_group"),
    "matrix": ("OpCooperativeMatrixMulAddKHR", "matrix"),
}


def features_in(code):
    return {name for name, signs in SIGNS.items() if re.search("|".join(signs), code)}


def having(gpu, features):
    return replace(gpu, target=f"{gpu.api}+{features}" if features else gpu.api)


def assert_exact(device, batch, *flags):
    """Gives the schedules, and the kernels' code."""
    module, code = device.compile_to_text(batch.model, *flags)
    assert device.on_cpu(module) == {}
    actual = device.run(module, batch.inputs)
    assert [k for k, due in batch.expected.items() if not np.array_equal(actual[k], due)] == []
    return [kernel["schedule"] for kernel in device.kernels(module)], code


def count(schedules, word):
    return sum(word in schedule for schedule in schedules)


def two_products(name, x, first, second):
    """Under --precision f16, the first stores float16 for the second."""
    nodes = "a = MatMul(x, v); b = Relu(a); y = MatMul(b, w)"
    x, first, second = (np.asarray(array, np.float32) for array in (x, first, second))
    return case(name, nodes, x=x, v=Weight(first), w=Weight(second))


@pytest.fixture(scope="module")
def sampler(tmp_path_factory):
    """A layer for each feature."""
    cases = [
        two_products("halves", whole(512, 4) % 5, whole(4, 32) % 3, whole(32, 128) % 7 - 3),
        case(
            "bytes",
            "y = MatMulInteger(x, w)",
            by_specification=True,
            x=whole(9, 32, dtype=np.int8),
            w=Weight(whole(32, 12, dtype=np.int8, seed=1)),
        ),
        case("row", "y = ReduceMax(x)", x=normal(2000)),
    ]
    return Batch.of(cases, tmp_path_factory.mktemp("sampler") / "sampler.onnx")


# The properties, and the features that they put in the sampler.
ALONE = {
    "": set(),
    "float16": {"float16"},
    "dot": {"dot"},
    "images:65536": {"images"},
    "subgroup:8": {"subgroup"},
    MATRICES: {"matrix", "subgroup"},
}


@pytest.mark.parametrize("features", list(ALONE)[:-1])
def test_a_kernel_has_just_the_features_of_its_target(gpu, sampler, features):
    _, code = having(gpu, features).compile_to_text(sampler.model, *F16)
    assert features_in(code) == ALONE[features] - ({"subgroup"} if gpu.api == "opencl" else set())


@slow
@pytest.mark.parametrize("features", ALONE)
def test_each_feature_alone(lavapipe, sampler, features):
    _, code = assert_exact(having(lavapipe, features), sampler, *F16)
    assert features_in(code) == ALONE[features]


def test_float16_arithmetic_is_the_users_choice(vulkan, tmp_path):
    graph = "g (float16[24, 32] x) => (float16[24, 24] y) { a = MatMul(x, v)  y = MatMul(a, w) }"
    constants = {"v": np.float16(normal(32, 32)), "w": np.float16(normal(32, 24))}
    model = write_model(tmp_path / "halves.onnx", graph, **constants)
    assert features_in(having(vulkan, MATRICES).compile_to_text(model)[1]) <= {"subgroup"}


@slow
def test_the_operator_table_and_the_schedules(lavapipe, operator_table, schedules):
    device, seen = having(lavapipe, EVERY), set()
    for batch in [*operator_table, schedules]:
        module, code = device.compile_to_text(batch.model)
        batch.compare(device.run(module, batch.inputs))
        seen |= features_in(code)
    assert seen >= {"images", "subgroup"}


@pytest.fixture(scope="module")
def halves(tmp_path_factory):
    return Batch.of([*map(of_halves, range(18))], tmp_path_factory.mktemp("halves") / "m.onnx")


@pytest.fixture(scope="module")
def bytes_(tmp_path_factory):
    return Batch.of([*map(of_bytes, range(18))], tmp_path_factory.mktemp("bytes") / "m.onnx")


@slow
@pytest.mark.parametrize(
    ("features", "word"),
    [
        ("float16+images:1000000", "float16"),
        ("float16+discrete", "float16"),
        (MATRICES, "matrices"),
    ],
)
def test_random_products_of_float16(lavapipe, halves, features, word):
    assert count(assert_exact(having(lavapipe, features), halves, *F16)[0], word) >= 8


@slow
@pytest.mark.parametrize("features", ["", "dot+images:1000000", "dot+discrete"])
def test_random_products_of_bytes(lavapipe, bytes_, features):
    dots = count(assert_exact(having(lavapipe, features), bytes_)[0], "dot")
    assert dots >= 12 if features else dots == 0


@slow
def test_every_block_of_matrices(lavapipe, tmp_path):
    shapes = [(515, 20, 516), (390, 36, 388), (200, 72, 204), (20, 136, 20), (9, 16, 9), (9, 8, 9)]
    cases = [
        two_products(f"p{at}", whole(rows, 4) % 5, whole(4, depth) % 3, whole(depth, columns) % 7)
        for at, (rows, depth, columns) in enumerate(shapes)
    ]
    batch = Batch.of(cases, tmp_path / "blocks.onnx")
    schedules, _ = assert_exact(having(lavapipe, MATRICES), batch, *F16)
    assert len({schedule for schedule in schedules if "matrices" in schedule}) == len(shapes)
    # As on NVIDIA's and AMD's cards, for which they can only be validated.
    for size in 32, 64:
        card = having(lavapipe, f"discrete+float16+subgroup:{size}+matrix:16+group:1024")
        assert "matrix" in features_in(card.compile_to_text(batch.model, *F16)[1])


@pytest.fixture(scope="module")
def extremes(tmp_path_factory):
    """Products that float16 cannot hold, of operands that it can."""
    eye, large = np.eye(32), np.ones((12, 32))
    large[3], large[7, :2] = 60000, 32768
    signs = np.where(np.arange(32 * 12).reshape(32, 12) % 5 < 2, -2, 2)
    small = (whole(32, 12) % 8 + 1) * np.where(np.arange(12) % 2, 2.0**-13, 1)
    cases = [
        two_products("large", large, eye, signs),
        two_products("odd", large, eye, signs[:, :7]),
        two_products("small", (whole(12, 32) % 8 + 1) * 2.0**-12, eye, small),
        case(
            "window",
            "a = Conv(x, v); b = Relu(a); y = Conv<pads=[1,1,1,1]>(b, w)",
            x=np.float32(whole(1, 8, 5, 5) % 2 * 49152),
            v=Weight(np.eye(8, dtype=np.float32)[..., None, None]),
            w=Weight(np.float32(whole(8, 8, 3, 3) % 5 - 2)),
        ),
    ]
    return Batch.of(cases, tmp_path_factory.mktemp("extremes") / "extremes.onnx")


@slow
@pytest.mark.parametrize(("features", "word"), [("float16", "float16"), (MATRICES, "matrices")])
def test_float16_products_neither_overflow_nor_vanish(lavapipe, extremes, features, word):
    device = having(lavapipe.posing_with_features(), features)
    assert count(assert_exact(device, extremes, *F16)[0], word) == 4


@slow
def test_opencl_has_the_same_answers(opencl, sampler, extremes):
    """The mock makes float16 of PoCL's float32, and the kernels spell their dot products out."""
    phone = opencl.posing_with_features()
    _, code = assert_exact(having(phone, "float16+dot+images:65536"), sampler, *F16)
    assert features_in(code) == {"float16", "dot", "images"}
    assert count(assert_exact(having(phone, "float16"), extremes, *F16)[0], "float16") == 4


@slow
@pytest.mark.parametrize("features", ["float16", MATRICES])
def test_float16_keeps_to_the_bounds_of_check(wherry, lavapipe, tmp_path, features):
    graph = """g (float[1, 8, 24, 24] x) => (float[1, 32, 24, 24] y) {
        a = Conv(x, u)  b = Relu(a)  c = Conv(b, v)  d = Relu(c)
        y = Conv<pads=[1,1,1,1]>(d, w) }"""
    constants = {
        "u": normal(16, 8, 1, 1),
        "v": normal(96, 16, 1, 1),
        "w": normal(32, 96, 3, 3) / 99,
    }
    model = write_model(tmp_path / "deep.onnx", graph, **constants)
    device = having(lavapipe.posing_with_features(), features)
    target = f"host,gpu={device.target}"
    assert wherry.json("check", model, "-t", target, *F16, env=device.env)["ok"]
    inputs = {"x": normal(1, 8, 24, 24)}
    assert_outputs_match(device.run(model, inputs, *F16), onnxruntime_outputs(model, inputs), 2e-3)


@slow
def test_a_lone_float16_is_stored_without_atomics(lavapipe, tmp_path):
    cases = [two_products("odd", whole(9, 4) % 5, whole(4, 7) % 3, whole(7, 3) % 7)]
    _, code = assert_exact(having(lavapipe, "float16"), Batch.of(cases, tmp_path / "m.onnx"), *F16)
    assert "OpAtomic" not in code and "OpUConvert %ushort" in code


def test_weights_beyond_the_last_texel_stay_in_their_buffer(gpu, tmp_path):
    cases = [
        case(f"p{at}", "y = MatMul(x, w)", x=normal(900, 64), w=weights(64, 64, seed=at))
        for at in range(2)
    ]
    batch = Batch.of(cases, tmp_path / "two.onnx")
    device = having(gpu, "images:1500")
    module, code = device.compile_to_text(batch.model)
    assert len(re.findall("OpCapability Shader|__kernel", code)) == 2
    assert len(re.findall("OpCapability SampledBuffer|image1d_buffer_t", code)) == 1
    batch.compare(device.run(module, batch.inputs))


def clang_for(target, code, *flags):
    command = [tool("clang-22"), "-x", "cl", "-Werror", "-O2", "-S", "-target", target, *flags]
    return subprocess.check_output([*command, "-o", "-", "-"], input=code, text=True)


def test_opencl_loads_whole_vectors_on_nvidia(opencl, schedules):
    _, code = having(opencl, "discrete").compile_to_text(schedules.model)
    product = code[: code.index("__kernel", code.index("__kernel") + 1)]
    loads = re.findall(r"ld\.global\S*", clang_for("nvptx64", product, "-cl-std=CL1.2"))
    assert loads and all(re.search(r"\.v4\.|\.v2\.b64", load) for load in loads)


@pytest.mark.parametrize(
    ("flags", "called"),
    [
        (["-cl-std=CL3.0"], "dot_4x8packed_ss_int"),
        (["-cl-std=CL1.2", "-Dcl_arm_integer_dot_product_int8", "-Wno-ignored-pragmas"], "arm_dot"),
    ],
)
def test_opencl_calls_the_dot_product_that_the_driver_has(opencl, sampler, flags, called):
    _, code = having(opencl, EVERY).compile_to_text(sampler.model, *F16)
    header = ["-cl-no-stdinc", "-include", "opencl-c.h", "-emit-llvm"]
    compiled = clang_for("spir64", code, *flags, *header)
    assert called in compiled and "fmuladd.v4f16" in compiled and "read_imageh" in compiled


def test_only_kernels_with_subgroups_have_their_size_fixed(vulkan, sampler, tmp_path):
    size = re.search(r"subgroup:\d+", vulkan.target) or pytest.skip("needs subgroups")
    module = having(vulkan, size[0]).compile(sampler.model)
    traced = through_double() | {"DOUBLE_TRACE": str(tmp_path)}
    vulkan.wherry.run(module, sampler.inputs, env=vulkan.env | traced)
    shuffles = {
        kernel.stem: b"Shuffle" in subprocess.check_output([tool("spirv-dis"), kernel])
        for kernel in tmp_path.glob("*.spv")
    }
    assert set(shuffles.values()) == {False, True}
    assert set((tmp_path / "pinned").read_text().split()) == {k for k in shuffles if shuffles[k]}


def test_two_views_of_a_result_that_is_loaded_again_are_declared_to_overlap(vulkan, tmp_path):
    graph = """g (int16[4000] x, int64[40] i, int16[40] u) => (y) {
        y = ScatterElements<reduction="add">(x, i, u) }"""
    model = write_model(tmp_path / "m.onnx", graph)
    _, code = having(vulkan, "float16").compile_to_text(model)
    # The result, as words and as halves of words.
    assert "StorageBuffer16BitAccess" in code
    assert code.count("Aliased") == 2
