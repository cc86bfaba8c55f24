"""What a device says that it is, what it refuses, and the choice between it and the CPU."""

import shutil

import numpy as np
import pytest

from harness import ROOT
from harness.gpus import through_double
from harness.lab import Lab
from harness.models import assert_outputs_match, normal, onnxruntime_outputs, write_model

INPUTS = {"image": normal(1, 1, 8, 8) / 4}
FAMILIES = {"adreno", "mali", "powervr", "v3d"}
ADRENO, MALI = "5143 1 Adreno (TM) 740", "13b5 3 Mali-G715"


@pytest.fixture
def digits(tmp_path):
    return tmp_path / shutil.copy(ROOT / "examples/digits/digits.onnx", tmp_path)


def words_of(wherry, identity, device=""):
    """By API, the names in the device's own `gpu=`."""
    (machine,) = wherry.json("devices", env=through_double(device) | {"DOUBLE_IDENTITY": identity})
    return {
        gpu["api"]: {word.partition(":")[0] for word in gpu["target"].split("+")}
        for gpu in machine["gpu_devices"]
    }


@pytest.mark.parametrize(
    ("identity", "family"),
    [
        (ADRENO, {"adreno"}),
        (MALI, {"mali"}),
        ("1010 1 PowerVR Rogue GE8320", {"powervr"}),
        ("14e4 2 V3D 7.1.7", {"v3d"}),
        ("8086 3 Intel(R) UHD Graphics", set()),
    ],
)
def test_a_device_names_its_family(wherry, vulkan, opencl, identity, family):
    found = words_of(wherry, identity)
    for words in found.values():
        assert words & FAMILIES == family
        assert ("images" in words) == (family == {"adreno"})
    assert ("subgroup" in found["vulkan"]) == ("+subgroup" in vulkan.target and identity != ADRENO)
    # An Adreno of Vulkan 1.1 has it as an extension, and a Mali of 1.3 as part of that.
    assert ("float16" in found["vulkan"]) == ("+float16" in vulkan.target)


def test_the_least_phone_offers_no_feature(wherry, vulkan, opencl):
    for api, words in words_of(wherry, "", "phone").items():
        assert words == {api, "group", "shared", "buffers", "range"}


def test_a_module_that_needs_more_is_refused_or_passed_over(wherry, vulkan, digits):
    if "+float16" not in vulkan.target:
        pytest.skip("needs a device with float16 arithmetic")
    alone, both = digits.with_name("alone.so"), digits.with_name("both.so")
    flags = digits, "--precision", "f16", "-t", "host,gpu=vulkan+float16"
    wherry("compile", *flags, "-o", alone)
    wherry("compile", *flags, "-t", "host,gpu=vulkan", "-t", "host", "-o", both)
    phone = vulkan.posing_as("phone").env
    error = wherry.error("bench", alone, env=phone)
    assert "needs float16 arithmetic" in error
    assert "gpu=vulkan+group:128+shared:16384+buffers:4+range:134217728\n" in error
    assert wherry.json("bench", both, "--seconds", 0, env=phone)["target"].endswith("gpu=vulkan")
    adreno = phone | {"DOUBLE_DEVICE": "", "DOUBLE_IDENTITY": ADRENO}
    assert wherry.json("bench", both, "--seconds", 0, env=adreno)["target"].endswith("+float16")
    expected = onnxruntime_outputs(digits, INPUTS)
    assert_outputs_match(wherry.run(both, INPUTS, "--validate", env=adreno), expected, 1e-2)


def test_a_variant_beyond_the_devices_limits_is_passed_over(wherry, vulkan, tmp_path):
    model = write_model(tmp_path / "m.onnx", "g (int64[4] x) => (int64[4] y) { y = Mul(x, x) }")
    module, inputs = model.with_suffix(".so"), {"x": np.array([3, -1, 0, 1 << 31])}
    wherry("compile", model, "-t", "host,gpu=vulkan+int64", "-t", "host", "-o", module)
    phone = vulkan.posing_as("phone")
    assert (
        "needs 64 bits in an integer"
        in wherry("bench", module, "--seconds", 0, env=phone.env).stderr
    )
    assert phone.run(module, inputs)["y"].tolist() == [9, 1, 0, 1 << 62]


@pytest.mark.parametrize("call", ["vkFlushMappedMemoryRanges", "vkInvalidateMappedMemoryRanges"])
def test_the_mock_would_notice_a_cache_left_stale(wherry, vulkan, tmp_path, call):
    model = write_model(tmp_path / "m.onnx", "g (float[4] x) => (float[4] y) { y = Add(x, x) }")
    env = vulkan.env | through_double("unkind", f"{call} 0 0")
    assert np.isnan(wherry.run(model, {"x": normal(4)}, "-t", "vulkan", env=env)["y"]).all()


@pytest.fixture
def both(wherry, vulkan, digits):
    """Its CPU variant is the faster by far: a GPU's round trip alone takes longer."""
    module = digits.with_suffix(".so")
    wherry("compile", digits, "-t", "host,gpu=vulkan+software", "-t", "host", "-o", module)
    return module


@pytest.mark.parametrize("remote", [False, True])
def test_the_commands_keep_the_faster_variant(wherry, both, digits, tmp_path, remote):
    env = {"WHERRY_TOKEN": "sesame", "WHERRY_GPU_CACHE": str(tmp_path / "cache")}
    with Lab(tmp_path / "lab") as lab:
        on = ["--on", f"tcp://{lab.server(token='sesame').address}"] if remote else []
        flags = "--threads", 1, *on
        bench = "bench", both, "--seconds", 0, "--profile", *flags
        assert "gpu=" in wherry.json(*bench, env=env)["target"]
        for _ in "timed", "remembered":
            timing = wherry.json(*bench, "--gpu-if-faster", env=env)
            assert "gpu=" not in timing["target"]
            assert {layer["device"] for layer in timing["layers"]} == {"cpu"}
        outputs = wherry.run(both, INPUTS, "--gpu-if-faster", *flags, env=env)
    assert_outputs_match(outputs, onnxruntime_outputs(digits, INPUTS))


def test_without_both_variants_there_is_nothing_to_time(wherry, vulkan, digits):
    assert "has no GPU" in wherry.error("bench", digits, "--gpu-if-faster", status=2)
    outputs = wherry.run(digits, INPUTS, "-t", "vulkan", "--gpu-if-faster", env=vulkan.env)
    assert_outputs_match(outputs, onnxruntime_outputs(digits, INPUTS))
