"""A module for another kind of device is refused at load, with both sides and a cure that works."""

import shlex

import pytest

from harness.models import assert_outputs_match, normal, write_model

RV32 = "triple=riscv32-unknown-linux-gnu"

# What the module is for, what the device is, and what the error says of each.
MISMATCHES = {
    "architecture": (
        "aarch64-linux",
        "riscv64-linux",
        "architecture aarch64",
        "architecture riscv64",
    ),
    "Android architecture": ("android-armv7", "android-arm64", "arm (ELF32)", "aarch64 (ELF64)"),
    "ELF32 on ELF64": (RV32, "riscv64-linux", "(ELF32)", "(ELF64)"),
    "ELF64 on ELF32": ("riscv64-linux", RV32, "(ELF64)", "(ELF32)"),
    "RISC-V float ABI": ("riscv64-linux,abi=lp64", "riscv64-linux", "lp64 (soft float)", "lp64d"),
    "Arm float ABI": ("armv7-linux", "armv7-linux,abi=softfp", "ABI hard", "ABI softfp"),
    "vector length": (
        "riscv64-linux-rvv,features=+zvl256b",
        "riscv64-linux-rvv",
        "256 bits or more",
        "vectors of 128 bits",
    ),
    "RVV": ("riscv64-linux-rvv", "sifive-u54", "riscv64-linux-rvv", "lacks v"),
    "dot product": ("raspberry-pi-5", "raspberry-pi-4", "raspberry-pi-5", "dotprod"),
    "NEON": ("armv7-linux", "armv7-linux", "armv7-linux", "lacks neon"),
    "AVX2": ("x86-64-v3", "x86-64", "x86-64-v3", "avx2"),
    "AVX-512": ("x86-64-v4", "x86-64-v3", "x86-64-v4", "avx512f"),
}
EMULATORS = {"NEON": "exec:qemu-arm -cpu cortex-a9,neon=off {elf}"}
INPUTS, WEIGHTS = {"x": normal(5, 24)}, normal(24, 40)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    graph = "g (float[5, 24] x) => (float[5, 40] y) { y = MatMul(x, w) }"
    return write_model(tmp_path_factory.mktemp("refusals") / "product.onnx", graph, w=WEIGHTS)


@pytest.mark.parametrize("case", MISMATCHES)
def test_refused_with_a_cure(wherry, model, tmp_path, case):
    target, device, of_module, of_device = MISMATCHES[case]
    module, there = tmp_path / "product.so", ["--on", EMULATORS.get(case, "qemu"), "-t", device]
    wherry("compile", model, "-t", target, "-o", module)
    first, module_side, device_side, hint = wherry.error("bench", module, *there).splitlines()
    assert first.endswith("product.so' cannot run on this device")
    assert module_side.split()[:4] == ["the", "module", "is", "for"]
    assert of_module in module_side
    assert device_side.split()[:3] == ["the", "device", "is"]
    assert of_device in device_side

    assert hint.startswith("hint: wherry compile MODEL ")
    wherry("compile", model, *shlex.split(hint)[4:], "-o", module)
    assert_outputs_match(wherry.run(module, INPUTS, *there), {"y": INPUTS["x"] @ WEIGHTS})
