"""The commands with a GPU: here, over --on, with no driver, and for Android."""

import contextlib
import shutil
import subprocess

import pytest

from harness import ROOT
from harness.docs import run_page
from harness.gpus import APIS, DOUBLE, assert_valid_spirv, through_double
from harness.lab import Lab
from harness.models import assert_outputs_match, normal, onnxruntime_outputs, write_model
from harness.shell_devices import AdbHost, SshBoard

DIGITS = ROOT / "examples/digits/digits.onnx"
INPUTS = {"image": normal(1, 1, 8, 8) / 4}
NO_DRIVERS = {f"WHERRY_{api.upper()}_LIBRARY": "/absent/driver.so" for api in APIS}


@pytest.fixture(scope="module")
def expected():
    return onnxruntime_outputs(DIGITS, INPUTS)


def test_the_page(wherry, vulkan, opencl, tmp_path):
    assert "layers match the reference" in run_page("gpu.md", wherry, tmp_path)


def test_inspect_and_the_profile_say_where_each_layer_runs(wherry, gpu, tmp_path):
    graph = """g (float[9, 8] x) => (float[9, 8] y, int64[2, n] at) {
        y = MatMul(x, w)  at = NonZero(y) }"""
    module = gpu.compile(write_model(tmp_path / "two.onnx", graph, w=normal(8, 8)))
    assert "its shape depends on data" in wherry("inspect", module).stdout
    layers = wherry.json("bench", module, "--profile", "--seconds", 0, env=gpu.env)["layers"]
    assert (layers[0]["device"], layers[-1]["device"]) == (gpu.api, "cpu")
    assert all(layer["median_ms"] > 0 for layer in layers)


def test_half_precision_halves_the_weights(wherry, gpu, expected, tmp_path):
    phone, model = gpu.posing_as("phone"), tmp_path / shutil.copy(DIGITS, tmp_path)
    whole = wherry.json("inspect", phone.compile(model))["kernels"]
    module = phone.compile(model, "--precision", "f16")
    assert phone.on_cpu(module) == {}
    halves = phone.kernels(module)
    assert sum(k["weight_bytes"] for k in halves) < 0.6 * sum(k["weight_bytes"] for k in whole)
    assert_outputs_match(phone.run(module, INPUTS), expected, 2e-3)


def test_validation_would_notice_a_missing_barrier(wherry, vulkan):
    env = through_double("phone", "vkCmdPipelineBarrier")
    assert "SYNC-HAZARD" in wherry.error("bench", DIGITS, "-t", "vulkan", "--validate", env=env)


def test_a_lost_device_names_the_kernel(wherry, vulkan, tmp_path):
    module = vulkan.posing_as("phone").compile(tmp_path / shutil.copy(DIGITS, tmp_path))
    third = vulkan.kernels(module)[2]["name"]
    env = through_double("phone", "vkQueueWaitIdle 2 -4")
    error = wherry.error("bench", module, "--batch-length", 1, env=env)
    assert "vkQueueWaitIdle gave VK_ERROR_DEVICE_LOST" in error
    assert f"in flight: '{third}'\n" in error


@pytest.mark.parametrize("api", APIS)
def test_without_a_driver(wherry, expected, tmp_path, api):
    wherry("compile", DIGITS, "-t", api, "-o", tmp_path / "digits.so", env=NO_DRIVERS)
    for what in [tmp_path / "digits.so"], [DIGITS, "-t", api]:
        error = wherry.error("bench", *what, env=NO_DRIVERS)
        assert "tried\n  /absent/driver.so: cannot open shared object file" in error
        assert f"WHERRY_{api.upper()}_LIBRARY" in error
    assert_outputs_match(wherry.run(DIGITS, INPUTS, env=NO_DRIVERS), expected)
    assert f"--  {api}: /absent/driver.so: cannot open" in wherry("doctor", env=NO_DRIVERS).stdout


def test_doctor_tries_each_gpu(wherry, vulkan, opencl):
    said = wherry("doctor").stdout
    assert all(f"is {gpu.name}\n" in said for gpu in (vulkan, opencl))
    assert said.count("it gives the right answer on the GPU") >= 2


@pytest.mark.parametrize(
    ("place", "listed", "verdict"),
    [
        ("vendor/lib64/libOpenCL.so", "libOpenCL.so", "<uses-native-library android:name="),
        ("vendor/lib64/egl/libGLES_mali.so", "libOpenCL.so", "an app may not load it"),
        ("vendor/lib64/libPVROCL.so", "libPVROCL.so 32", "an app may not load it"),
    ],
)
def test_the_search_on_android(wherry, opencl, tmp_path, place, listed, verdict):
    system = tmp_path / "system"
    for path in system / place, system / "vendor/etc/public.libraries.txt":
        path.parent.mkdir(parents=True)
    (system / place).symlink_to(DOUBLE)
    (system / "vendor/etc/public.libraries.txt").write_text(f"# Vendor's\n{listed}\n")
    # Hides a desktop's own library of that name.
    (tmp_path / "libOpenCL.so").write_text("")
    env = NO_DRIVERS | {"WHERRY_OPENCL_LIBRARY": "", "ANDROID_ROOT": str(system)}
    said = wherry("doctor", env=env | {"LD_LIBRARY_PATH": str(tmp_path)}).stdout
    assert f"opencl: {system}/lib64/libOpenCL.so: cannot open" in said
    assert verdict in said.split(f"opencl: {system / place}: ")[1].splitlines()[1]
    assert "it gives the right answer on the GPU" in said


def test_a_library_that_only_androids_vendor_loader_reaches(wherry, opencl, tmp_path):
    source = tmp_path / "support.c"
    source.write_text(f"""#include <dlfcn.h>
        #include <string.h>
        void* android_load_sphal_library(const char* name, int flags) {{
          return strcmp(name, "libOpenCL-car.so") ? 0 : dlopen("{DOUBLE}", flags); }}""")
    subprocess.run(
        ["cc", "-shared", "-fPIC", source, "-o", tmp_path / "libvndksupport.so"], check=True
    )
    (tmp_path / "libOpenCL.so").write_text("")
    env = NO_DRIVERS | {"WHERRY_OPENCL_LIBRARY": "", "ANDROID_ROOT": str(tmp_path)}
    said = wherry("doctor", env=env | {"LD_LIBRARY_PATH": str(tmp_path)}).stdout
    assert "opencl: libOpenCL-pixel.so: cannot open" in said
    assert "opencl: libOpenCL-car.so: 1 device" in said


def test_a_software_driver_is_not_taken_in_silence(wherry, gpu, tmp_path):
    if "+software" not in gpu.target:
        pytest.skip("needs a machine with no GPU")
    bench, warning = ["bench", "--seconds", 0], "is a software driver"
    assert warning in wherry(*bench, DIGITS, "-t", gpu.api, env=gpu.env).stderr
    assert warning not in wherry(*bench, DIGITS, "-t", gpu.api, "--gpu", 1, env=gpu.env).stderr
    both = tmp_path / "both.so"
    wherry("compile", DIGITS, "-t", "host", "-t", f"host,gpu={gpu.api}", "-o", both)
    passed_over = wherry(*bench, both, env=gpu.env)
    assert warning in passed_over.stderr and "gpu=" not in passed_over.stdout


@pytest.mark.parametrize("transport", ["tcp", "ssh", "adb"])
def test_another_devices_own_gpu(wherry, gpu, expected, tmp_path, transport):
    with contextlib.ExitStack() as stack:
        if transport == "tcp":
            server = stack.enter_context(Lab(tmp_path / "lab")).server(token="sesame")
            on, env = f"tcp://{server.address}", {"WHERRY_TOKEN": "sesame"}
        elif transport == "ssh":
            on, env = (
                "ssh://pi",
                stack.enter_context(contextlib.closing(SshBoard(tmp_path / "pi"))).env,
            )
        else:
            host = stack.enter_context(contextlib.closing(AdbHost(tmp_path / "adb")))
            host.plug(abi="")  # A Linux board: this machine's drivers do not load under Bionic.
            on, env = "adb://", host.env
        flags = "-t", gpu.api, "--on", on
        assert_outputs_match(wherry.run(DIGITS, INPUTS, *flags, env=env), expected)
        timing = wherry.json("bench", DIGITS, *flags, "--profile", "--seconds", 0, env=env)
        assert f"gpu={gpu.target.split('+')[0]}+" in timing["target"]
        assert {layer["device"] for layer in timing["layers"]} == {gpu.api}


@pytest.mark.parametrize(
    ("target", "machine"),
    [("android-arm64,gpu=vulkan", "AArch64"), ("armeabi-v7a,gpu=opencl", "ARM")],
)
def test_android_needs_no_sdk(wherry, tmp_path, target, machine):
    module, api = tmp_path / "libdigits.so", target.partition("=")[2]
    wherry("compile", DIGITS, "-t", target, "-o", module, "--dump-ir", tmp_path, env={"PATH": ""})
    headers = subprocess.check_output(["readelf", "-hd", module], text=True)
    assert f" {machine}\n" in headers
    assert "NEEDED" not in headers
    assert {kernel["device"] for kernel in wherry.json("inspect", module)["kernels"]} == {api}
    assert bool(assert_valid_spirv(tmp_path)) == (api == "vulkan")
