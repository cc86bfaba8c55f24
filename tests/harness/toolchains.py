"""Debian's C compilers, each with a target that suits it and the emulator for its programs."""

import subprocess

from harness import ROOT

QEMU = "-display none -monitor none -serial none -chardev stdio,id=out"
QEMU += " -semihosting-config enable=on,chardev=out -kernel"


def arm(target, flags, machine):
    start = ROOT / "examples/bare-metal/cortex_m_start.c"
    gcc = f"arm-none-eabi-gcc {flags} --specs=rdimon.specs -Wl,--section-start=.vectors=0"
    return target, [*gcc.split(), start], f"qemu-system-arm -M {machine} {QEMU}".split()


def riscv(arch, abi):
    gcc = f"riscv64-unknown-elf-gcc -march={arch} -mabi={abi} -mcmodel=medany"
    gcc += " --specs=picolibc.specs --oslib=semihost --crt0=semihost"
    gcc += " -Wl,--defsym=__flash=0x80000000,--defsym=__flash_size=1M"
    gcc += " -Wl,--defsym=__ram=0x80100000,--defsym=__ram_size=1M"
    qemu = f"qemu-system-riscv{arch[2:4]} -M virt -bios none {QEMU}"
    return f"riscv{arch[2:4]},arch={arch},abi={abi}", gcc.split(), qemu.split()


QUICK = [
    ("host", ["cc"], []),
    arm("cortex-m4", "-mcpu=cortex-m4 -mfloat-abi=hard", "mps2-an386"),
    riscv("rv32imac", "ilp32"),
]
SLOW = [
    arm("cortex-m0", "-mcpu=cortex-m0", "mps2-an385"),
    arm("cortex-m3", "-mcpu=cortex-m3", "mps2-an385"),
    arm("cortex-m4,abi=soft", "-mcpu=cortex-m4 -mfloat-abi=soft", "mps2-an386"),
    arm("cortex-m4,abi=softfp", "-mcpu=cortex-m4 -mfloat-abi=softfp", "mps2-an386"),
    arm("cortex-m7", "-mcpu=cortex-m7 -mfloat-abi=hard", "mps2-an500"),
    arm("cortex-m33", "-mcpu=cortex-m33 -mfloat-abi=hard", "mps3-an547"),
    arm("cortex-m55", "-mcpu=cortex-m55 -mfloat-abi=hard", "mps3-an547"),
    riscv("rv32imafc", "ilp32f"),
    riscv("rv32imafdc", "ilp32d"),
    riscv("rv64imac", "lp64"),
    riscv("rv64imafc", "lp64f"),
    riscv("rv64imafdc", "lp64d"),
]


def run(*command, cwd):
    result = subprocess.run(
        command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    return result.stdout
