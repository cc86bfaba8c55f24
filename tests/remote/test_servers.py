"""The servers that no other test starts: those that link a C library, and the standalone build."""

import platform
import re
import shutil
import subprocess

import pytest

from harness import BUILD, ROOT

RUNTIMES = BUILD / "share/wherry/runtime"

# Takes bionic's place: its start-up call, over glibc's loader and functions.
LIBC_DOUBLE = """
void exit(int);
void __libc_init(long* stack, void* unused, int (*main)(int, char**), void* const* arrays) {
  exit(arrays[0] || arrays[1] || arrays[2] ? 99 : main(stack[0], (char**)(stack + 1)));
}
"""


def dynamic_server(emulator):
    """--on for `emulator` running the sibling of the static server that {elf} stands for."""
    return f"exec:sh -c 'exec {emulator} \"${{0%-static}}\"' {{elf}}"


@pytest.mark.parametrize(
    ("target", "qemu", "triple"),
    [
        ("aarch64-linux", "aarch64", "aarch64-linux-gnu"),
        ("armv7-linux,abi=softfp", "arm", "arm-linux-gnueabi"),
        ("riscv64-linux", "riscv64", "riscv64-linux-gnu"),
    ],
)
def test_the_server_runs_on_glibc(check_digits, target, qemu, triple):
    on = dynamic_server(f"qemu-{qemu} -L /usr/{triple}")
    check_digits("-t", target, "--on", on, "--threads", 2)


@pytest.mark.parametrize(
    ("target", "qemu", "triple", "loader", "linker"),
    [
        ("android-arm64", "aarch64", "aarch64-linux-gnu", "ld-linux-aarch64.so.1", "linker64"),
        ("android-armv7", "arm", "arm-linux-gnueabi", "ld-linux.so.3", "linker"),
    ],
)
def test_the_android_server_starts_as_bionic_would_start_it(
    check_digits, tmp_path, target, qemu, triple, loader, linker
):
    glibc, system = f"/usr/{triple}/lib", tmp_path / "system"
    (system / "bin").mkdir(parents=True)
    shutil.copy(f"{glibc}/{loader}", system / "bin" / linker)
    clang = re.search("WHERRY_CLANG:FILEPATH=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
    link = [clang, f"--target={triple}", "-fuse-ld=lld", "-shared", "-fPIC", "-nostdlib"]
    for name, source in ("libc.so", LIBC_DOUBLE), ("libdl.so", ""):
        command = [*link, f"{glibc}/libc.so.6", "-xc", "-", "-o", system / name]
        subprocess.run(command, input=source, text=True, check=True)
    on = dynamic_server(f"qemu-{qemu} -L {tmp_path} -E LD_LIBRARY_PATH={system}:{glibc}")
    check_digits("-t", target, "--on", on, "--threads", 2)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86-64's server")
def test_a_board_with_glibc_gets_the_server_that_can_open_libraries(wherry, board):
    wherry("devices", "--on", "ssh://pi", env=board.env)
    (copied,) = board.system.home.glob("wherry-device*")
    assert copied.read_bytes() == (RUNTIMES / "linux-x86-64-sysv/wherry-device").read_bytes()


@pytest.mark.slow
def test_wherry_server_builds_alone_with_gcc(check_digits, lab, tmp_path):
    build = tmp_path / "build"
    configure = ["cmake", "-GNinja", "-S", ROOT / "remote/standalone", "-B", build]
    subprocess.run([*configure, "-DCMAKE_C_COMPILER=gcc", "-DCMAKE_CXX_COMPILER=g++"], check=True)
    subprocess.run(["cmake", "--build", build, "-j2", "--target", "wherry-server"], check=True)
    assert not re.search("llvm|clang", (build / "compile_commands.json").read_text(), re.IGNORECASE)
    server = lab.start(build / "bin/wherry-server", token="sesame")
    check_digits("--on", f"tcp://{server.address}", env={"WHERRY_TOKEN": "sesame"})
