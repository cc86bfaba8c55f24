"""The library as an application gets it: from `wherry sdk`, in C++ and in C."""

import subprocess

import pytest

from harness import ROOT
from harness.docs import BLOCK


def run(*command, lines=""):
    result = subprocess.run(command, input=lines.encode(), capture_output=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.decode()


def test_the_example_builds_and_answers(wherry, talker, module, tmp_path):
    example = ROOT / "examples/chat"
    assert len((example / "chat.cpp").read_text().splitlines()) <= 30
    wherry("sdk", "-o", tmp_path / "sdk")
    flags = f"-DCMAKE_PREFIX_PATH={tmp_path}/sdk", "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"
    run("cmake", "-GNinja", "-S", example, "-B", tmp_path, *flags)
    run("ninja", "-C", tmp_path)
    said = run(tmp_path / "chat", module, "0", lines="one\n")
    assert said == talker.answer("one", system="Be brief.", most=64)["text"] + "\n"


@pytest.mark.parametrize("target", ["host", pytest.param("aarch64-linux", marks=pytest.mark.slow)])
def test_the_manuals_c_program(wherry, talker, module, tmp_path, target):
    page = (ROOT / "docs/chat.md").read_text()
    (tmp_path / "ask.c").write_text(next(b for _, kind, b in BLOCK.findall(page) if kind == "c"))
    compiler, emulator = "cc", []
    if target != "host":
        compiler, emulator = (
            "aarch64-linux-gnu-gcc",
            ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"],
        )
        wherry("compile", talker.folder, "-t", target, "-o", module := tmp_path / "model.so")
    wherry("sdk", "-t", target, "-o", sdk := tmp_path / "sdk")
    flags = "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{sdk}/include"
    libraries = f"-L{sdk}/lib", f"-Wl,-rpath,{sdk}/lib", "-lwherry_chat", "-lwherry_runtime", "-lm"
    run(compiler, *flags, tmp_path / "ask.c", *libraries, "-o", tmp_path / "ask")
    said = run(*emulator, tmp_path / "ask", module, "hello")
    assert said == talker.answer("hello", most=32)["text"]
