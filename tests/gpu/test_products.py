"""Products and convolutions: every tiling is right, and the default ones suit a phone."""

import json
import random
from dataclasses import replace

import numpy as np
import onnx
import pytest

import gpu_launches
from harness.cases import Batch, Weight
from harness.models import assert_outputs_match, normal, onnxruntime_outputs, write_model
from harness.operator_table import case, scalar, weights

slow = pytest.mark.slow
SAME = "pads=[1,1,1,1]"


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, True)


def in_blocks(name, rows, depth, columns, bits=4):
    blocks, sizes = -(-depth // 32), f"K={depth}, N={columns}, bits={bits}, block_size=32"
    return case(
        name,
        f"y = com.microsoft.MatMulNBits<{sizes}>(x, q, s)",
        x=normal(rows, depth),
        q=Weight(integers(np.uint8, columns, blocks, 4 * bits)),
        s=Weight(np.float32(np.float16(normal(columns, blocks)))),
    )


# No size fills its tiles, and most depths leave steps over.
PRODUCTS = [
    case(
        "packed",
        "p = MatMul(x, w); y = Add(p, b)",
        x=normal(37, 148),
        w=weights(148, 68),
        b=weights(68),
    ),
    case("odd", "y = MatMul(a, b)", a=normal(2, 19, 67), b=normal(2, 67, 21)),
    case("transposed", "y = Gemm<transB=1>(a, b)", a=normal(11, 72), b=normal(26, 72)),
    case("one_row", "y = MatMul(x, w)", x=normal(1, 520), w=weights(520, 36)),
    case("one_column", "y = MatMul(w, x)", x=normal(260, 1), w=weights(27, 260)),
    case(
        "bytes",
        "y = MatMulInteger(x, w, z)",
        x=integers(np.uint8, 9, 84),
        w=Weight(integers(np.int8, 84, 20)),
        z=scalar(9, np.uint8),
    ),
    in_blocks("nibbles", 13, 200, 28),
    case("long_filter", "y = Conv<strides=[7]>(x, w)", x=normal(1, 2, 150), w=weights(12, 2, 67)),
    case(
        "convolutions",
        f"a = Conv<{SAME}>(x, u); b = Conv<{SAME}>(a, w); c = Conv<{SAME}, group=2>(b, v);"
        "y = ConvTranspose<strides=[2,2], group=2>(c, t)",
        x=normal(2, 3, 7, 6),
        u=weights(22, 3, 3, 3),
        w=weights(20, 22, 3, 3),
        v=weights(24, 10, 3, 3),
        t=weights(24, 5, 3, 3),
    ),
]


def answer_at_random(device, model, seed, *flags):
    """The flags with which each kernel takes a random answer to each of its choices in turn."""
    dice, file, uses = random.Random(seed), model.with_suffix(".tuning"), {}
    flags = [*flags, "--tuning", file]
    file.write_text("")
    while True:
        info = device.wherry.json("inspect", model, "-t", f"host,gpu={device.target}", *flags)
        unanswered = {}
        for layer in info["kernels"]:
            use = uses.setdefault(layer["kernel"], {})
            assert use.items() <= {it["name"]: it["taken"] for it in layer["choices"]}.items()
            for choice in [it for it in layer["choices"] if it["name"] not in use][:1]:
                unanswered[layer["kernel"]] = choice
        if not unanswered:
            return flags, [layer["schedule"] for layer in info["kernels"]]
        for kernel, choice in unanswered.items():
            uses[kernel][choice["name"]] = dice.choice(choice["candidates"])
        record = {"format": 1, "schedules": 1, "target": info["target"], "threads": 1}
        lines = (
            json.dumps(record | {"kernel": kernel, "use": use, "ratio": 0.9, "trials": {}})
            for kernel, use in uses.items()
        )
        file.write_text("\n".join(lines))


@pytest.fixture(scope="module")
def products(tmp_path_factory):
    return Batch.of(PRODUCTS, tmp_path_factory.mktemp("products") / "products.onnx")


@pytest.mark.parametrize(
    ("api", "kind", "seed"),
    [
        ("vulkan", "phone", 0),
        *(pytest.param("vulkan", "phone", seed, marks=slow) for seed in range(1, 5)),
        *(pytest.param("vulkan", "card", seed, marks=slow) for seed in range(5, 8)),
        pytest.param("vulkan", "", 8, marks=slow),
        pytest.param("opencl", "phone", 9, marks=slow),
        pytest.param("opencl", "", 10, marks=slow),
    ],
)
def test_every_tiling_is_right(request, products, api, kind, seed):
    device = request.getfixturevalue(api).posing_as(kind)
    flags, schedules = answer_at_random(device, products.model, seed)
    print(schedules)
    module = device.compile(products.model, *flags)
    assert device.on_cpu(module) == {}
    products.compare(device.run(module, products.inputs))


@slow
@pytest.mark.parametrize("family", ["adreno", "mali", "powervr", "v3d", "discrete"])
def test_each_familys_default_tilings_are_right(vulkan, products, family):
    device = replace(vulkan.posing_as("phone"), target=f"vulkan+{family}")
    products.compare(device.run(products.model, products.inputs))


def test_a_family_drops_the_features_that_it_cannot_be_trusted_with(wherry, tmp_path):
    model = write_model(tmp_path / "neg.onnx", "g (float[3] x) => (float[3] y) { y = Neg(x) }")
    for family, kept in ("adreno", "+images:4096"), ("mali", "+subgroup:16"):
        target = f"android-arm64,gpu=vulkan+subgroup:16+{family}+images:4096"
        assert wherry.json("inspect", model, "-t", target)["target"].endswith(f"+{family}{kept}")


@pytest.fixture
def launches_of(vulkan, monkeypatch, tmp_path):
    """The launches that the default phone's module makes for these inputs."""
    for name in "WHERRY_VULKAN_LIBRARY", "WHERRY_GPU_CACHE", "DOUBLE_TRACE":
        monkeypatch.setenv(name, "")

    def trace(model, inputs, *flags):
        np.savez(model.with_suffix(".inputs.npz"), **inputs)
        found = gpu_launches.trace(model, "vulkan", list(flags))
        assert found.on_cpu == []
        return found.launches

    return trace


def test_small_results_fill_the_gpu_with_light_kernels(launches_of, tmp_path):
    cases = [
        case("vector", "y = MatMul(x, w)", x=normal(1, 2048), w=normal(2048, 2048)),
        case("matrix", "y = MatMul(w, x)", x=normal(2048, 1), w=normal(2048, 2048)),
        case("last", "y = MatMul(x, w)", x=normal(49, 960), w=weights(960, 160)),
        in_blocks("token", 1, 576, 576),
        in_blocks("prompt", 16, 576, 192, bits=8),
    ]
    batch = Batch.of(cases, tmp_path / "small.onnx")
    launches = launches_of(batch.model, batch.inputs)
    assert len(launches) == len(cases)
    for it in launches:
        assert it.invocations >= gpu_launches.FULL, it
        assert it.kernel.registers <= 64 and it.kernel.spills == 0, it


def test_symbolic_rows_split_the_depth_as_far_as_each_length_needs(vulkan, monkeypatch, tmp_path):
    graph = "g (float[n, 384] x) => (float[n, 384] y) { y = MatMul(x, w) }"
    model, phone = (
        write_model(tmp_path / "m.onnx", graph, w=normal(384, 384)),
        vulkan.posing_as("phone"),
    )
    module = phone.compile(model)
    groups = {}
    for rows in 1, 13, 50, 101, 203, 700:
        inputs = {"x": normal(rows, 384)}
        assert_outputs_match(phone.run(module, inputs), onnxruntime_outputs(model, inputs))
        phone.wherry.run(module, inputs, env=phone.env | {"DOUBLE_TRACE": str(tmp_path)})
        calls = (tmp_path / "calls").read_text().splitlines()
        _, kernel, _, count = [call.split() for call in calls if call != "wait"][-1]
        size = gpu_launches.spirv.summarize((tmp_path / f"{kernel}.spv").read_bytes()).group_size
        groups[rows] = int(count) * size
    assert all(gpu_launches.FULL <= groups[rows] < 20_000 for rows in groups if rows > 1), groups


def test_weights_of_four_bits_take_half_a_byte(vulkan, tmp_path):
    batch = Batch.of([in_blocks("m", 1, 512, 256)], tmp_path / "m.onnx")
    phone = vulkan.posing_as("phone")
    (layer,) = phone.kernels(phone.compile(batch.model))
    assert layer["weight_bytes"] <= 512 * 256 * (0.5 + 2 / 32) + 256


# The last convolution has whole words of channels, but not in the concatenation that it joins.
ODD_CHANNELS = f"""g (float[2, 5, 9, 7] x) => (y, mask) {{
    a = Conv<{SAME}>(x, w1, b1)  r = Relu(a)  d = Conv<{SAME}, group=6>(r, w2)  s = Add(d, r)
    p = MaxPool<kernel_shape=[3, 3], {SAME}>(s)  n = Neg(p)  e = Conv<{SAME}, group=6>(n, w2)
    g = Conv<group=2>(e, w3)  h = Mul(g, n)  t = ConvTranspose<{SAME}>(h, w4)  u = Conv(t, w5)
    j = Concat<axis=1>(t, u)  k = Conv(j, w6)  y = Conv(k, w7)  m = Conv(k, w8)
    mask = Cast<to={onnx.TensorProto.FLOAT16}>(m) }}"""
FILTERS = {"w1": (6, 5, 3, 3), "b1": (6,), "w2": (6, 1, 3, 3), "w3": (6, 3, 1, 1)}
FILTERS |= {"w4": (6, 3, 3, 3), "w5": (8, 3, 1, 1), "w6": (7, 11, 1, 1), "w7": (2, 7, 1, 1)}
FILTERS |= {"w8": (1, 7, 1, 1)}


@pytest.mark.parametrize("halves", [False, True])
def test_a_convolution_stores_whole_words(vulkan, launches_of, monkeypatch, tmp_path, halves):
    filters = {name: normal(*shape) / 4 for name, shape in FILTERS.items()}
    model, inputs = (
        write_model(tmp_path / "m.onnx", ODD_CHANNELS, **filters),
        {"x": normal(2, 5, 9, 7)},
    )
    flags, phone = ["--precision=f16"] * halves, vulkan.posing_as("phone")
    launches = launches_of(model, inputs, *flags)
    convolutions = [it for it in launches if "direct" in it.schedule or "phases" in it.schedule]
    convolutions += [it for it in launches if it.name in ("d", "e") and "window" in it.schedule]
    assert len(convolutions) == 9
    assert [it.name for it in convolutions if it.kernel.code.atomics] == []
    monkeypatch.undo()
    actual = phone.run(model, inputs, *flags)
    assert_outputs_match(actual, onnxruntime_outputs(model, inputs), 5e-3 if halves else 1e-3)
