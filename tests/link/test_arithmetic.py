"""Every operation gives the same bits on every target, from an instruction or from a routine."""

import pytest

from link.programs import assert_same_bits, expected_outputs, link_arithmetic, make_inputs
from target.presets import is_bare_metal

QUICK = [
    "x86-64",
    "aarch64-linux",
    "armv7-linux",
    "riscv64-linux-rvv",
    "riscv32",
    "riscv64,arch=rv64imac",
    "cortex-m0",
    "cortex-m4",
    "hexagon-v66",
]
SLOW = [
    "x86-64-v3",
    "raspberry-pi-5",
    "android-armv7",
    "armv7-linux,abi=soft",
    "armv7-linux,features=-neon",
    "sifive-u74",
    "riscv32,arch=rv32i",
    "riscv32,arch=rv32imafc",
    "riscv32,arch=rv32gc",
    "riscv32,arch=rv32gc,abi=ilp32",
    "riscv32,arch=rv32gcv",
    "riscv64",
    "riscv64,arch=rv64i",
    "riscv64,arch=rv64imafc",
    "riscv64,arch=rv64gcv_zvl256b_zba_zbb",
    "cortex-m3",
    "cortex-m4,abi=soft",
    "cortex-m4,abi=softfp",
    "cortex-m7",
    "cortex-m7,features=+fp64",
    "cortex-m33",
    "cortex-m55",
    "hexagon-v66,features=-hvx",
    "hexagon-v79",
]
# Their vector units read subnormal floats as zero.
FLUSHING = ["armv7-linux", "android-armv7", "cortex-m55"]

CASES = [(target, 4) for target in QUICK]
CASES += [pytest.param(target, 4, marks=pytest.mark.slow) for target in SLOW]
CASES += [pytest.param(target, 1, marks=pytest.mark.slow) for target in QUICK + SLOW]


@pytest.mark.parametrize(("target", "lanes"), CASES)
def test_operations_match_numpy_bit_for_bit(wherry, tmp_path, target, lanes):
    file = tmp_path / ("arithmetic.elf" if is_bare_metal(target) else "arithmetic.so")
    link_arithmetic(file, target, lanes)
    inputs = make_inputs(subnormals=target not in FLUSHING)
    assert_same_bits(wherry.run(file, inputs, "--on", "qemu"), expected_outputs(inputs))
