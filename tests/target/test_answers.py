"""Each target's code, run under QEMU, gives ONNX Runtime's answers."""

import subprocess
import sys

import numpy as np
import pytest

from harness import ROOT
from harness.models import assert_outputs_match, onnxruntime_outputs
from target.presets import PRESETS, is_bare_metal

DIGITS = ROOT / "examples/digits/digits.onnx"

# x86 runs natively, in tests/operators.
ONE_A_FAMILY = ["aarch64-linux", "android-armv7", "riscv64-linux-rvv", "cortex-m55", "hexagon-v68"]
# The presets have ilp32, ilp32f and lp64d, and Arm's three.
OTHER_ABIS = [
    "riscv32,arch=rv32gc,abi=ilp32d",
    "riscv64,arch=rv64imac,abi=lp64",
    "riscv64,arch=rv64imafc,abi=lp64f",
]
NATIVE = ["host", "x86-64", "x86-64-v3", "x86-64-v4"]
TARGETS = [
    pytest.param(target, marks=[] if target in ONE_A_FAMILY else pytest.mark.slow)
    for target in PRESETS + OTHER_ABIS
    if target not in NATIVE
]


def assert_reads_digits(wherry, file, *options):
    inputs = {"image": np.random.default_rng(7).random((1, 1, 8, 8), np.float32)}
    outputs = wherry.run(file, inputs, *options, "--on", "qemu")
    assert_outputs_match(outputs, onnxruntime_outputs(DIGITS, inputs))


@pytest.mark.parametrize("target", TARGETS)
def test_operator_table(wherry, operator_table, target):
    for batch in operator_table:
        batch.check(wherry, "-t", target, "--on", "qemu")


# QEMU has no AVX-512.
@pytest.mark.parametrize("target", [*TARGETS, "x86-64", "x86-64-v3"])
def test_digits(wherry, target):
    assert_reads_digits(wherry, DIGITS, "-t", target)


@pytest.mark.parametrize(
    "target",
    [
        "llvm -mtriple=riscv64-unknown-linux-gnu -mcpu=sifive-u54 -mabi=lp64d -device=arm_cpu",
        *(
            pytest.param(target, marks=pytest.mark.slow)
            for target in [
                "llvm -mtriple=riscv32-unknown-linux-gnu -mcpu=sifive-e31 -mabi=ilp32",
                "llvm -mtriple=riscv32-unknown-linux-gnu -mcpu=sifive-e76 -mabi=ilp32f",
                "llvm -mtriple=riscv32-unknown-elf -mcpu=generic-rv32 -mattr=+m,+f",
                "llvm -device=arm_cpu -model=bcm2837 -mtriple=armv7l-linux-gnueabihf -mattr=+neon",
                "llvm -mtriple=armv6-linux-gnueabihf -mcpu=arm1176jzf-s",
                "llvm -mtriple=aarch64-linux-gnu -mattr=+v8.2a,+dotprod -num-cores=4",
                "llvm -mtriple=arm64-linux-android",
                "llvm -mtriple=arm-none-eabi -mcpu=cortex-m7 -mfloat-abi=hard",
                "llvm -mcpu=core-avx2",
                "triple=riscv32-linux-gnu,abi=ilp32d",
                "riscv64-linux,abi=lp64",
                "riscv64-linux,abi=lp64f",
                "riscv64-linux,arch=rv64gcv_zvl256b",
                "riscv32,arch=rv32gcv",
                "riscv32,arch=rv32i",
                "armv7-linux,abi=soft",
                "armv7-linux,abi=softfp",
                "armv7-linux,cpu=cortex-a7",
                "cortex-m4,abi=soft",
                "cortex-m55,abi=softfp",
                "aarch64-linux,cpu=cortex-a55",
            ]
        ),
    ],
)
def test_digits_on_targets_spelt_out(wherry, target):
    assert_reads_digits(wherry, DIGITS, "-t", target)


@pytest.mark.parametrize("target", ONE_A_FAMILY)
def test_a_compiled_file_brings_its_own_target(wherry, tmp_path, target):
    file = tmp_path / ("digits.elf" if is_bare_metal(target) else "digits.so")
    wherry("compile", DIGITS, "-t", target, "-o", file, env={"PATH": ""})
    assert_reads_digits(wherry, file)


@pytest.mark.parametrize("target", ["aarch64-linux", "cortex-m4"])
def test_check_sees_each_layer_and_bench_counts_instructions(wherry, target):
    report = wherry.json("check", DIGITS, "-t", target, "--on", "qemu")
    assert report["ok"] and len(report["layers"]) >= 3
    first, second = (wherry.json("bench", DIGITS, "-t", target, "--on", "qemu") for _ in range(2))
    assert first["instructions"] == second["instructions"] > first["macs"] / 4
    summary = wherry("bench", DIGITS, "-t", target, "--on", "qemu").stdout
    assert "times under emulation mean nothing" in summary


@pytest.mark.parametrize(
    ("target", "package"),
    [
        ("aarch64-linux", "qemu-user"),
        ("riscv32", "qemu-system-misc"),
        ("cortex-m4", "qemu-system-arm"),
    ],
)
def test_a_missing_emulator_gets_the_name_of_its_package(wherry, target, package):
    report = wherry.error("check", DIGITS, "-t", target, "--on", "qemu", env={"PATH": ""})
    assert f"apt install {package}" in report


def test_a_users_simulator_can_run_a_linux_target(wherry):
    on = "exec:qemu-riscv64 -cpu sifive-u54 {elf}"
    assert wherry.json("check", DIGITS, "-t", "sifive-u54", "--on", on)["ok"]


@pytest.fixture(scope="module")
def mobilenet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mobilenet")
    graph = ROOT / "bench/graphs/mobilenet_v2.graph.onnx"
    subprocess.run([sys.executable, ROOT / "bench/fill.py", folder, graph], check=True)
    model, inputs = folder / "mobilenet_v2.onnx", dict(np.load(folder / "mobilenet_v2.inputs.npz"))
    return model, inputs, onnxruntime_outputs(model, inputs)


@pytest.mark.slow
@pytest.mark.parametrize(
    "target", ["aarch64-linux", "armv7-linux", "sifive-u54", "riscv64-linux-rvv"]
)
def test_mobilenet_v2(wherry, mobilenet, target):
    model, inputs, expected = mobilenet
    assert_outputs_match(wherry.run(model, inputs, "-t", target, "--on", "qemu"), expected)
