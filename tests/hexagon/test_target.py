"""The Hexagon presets, beyond what tests/target and tests/link hold every preset to."""

import re
import subprocess

import numpy as np
import pytest

from harness import ROOT
from harness.docs import run_page
from harness.models import assert_outputs_match, normal, onnxruntime_outputs

DIGITS = ROOT / "examples/digits/digits.onnx"
IMAGE = {"image": normal(1, 1, 8, 8) / 4}

PROGRAM = r"""
#include "digits.h"
static _Alignas(DIGITS_ARENA_ALIGN) uint8_t arena[DIGITS_ARENA_BYTES];
static float x[DIGITS_INPUT0_ELEMENTS], y[DIGITS_OUTPUT0_ELEMENTS];

static void call(long number, long a, void* b, long c) {
  register long r6 asm("r6") = number, r0 asm("r0") = a, r1 asm("r1") = (long)b, r2 asm("r2") = c;
  asm volatile("trap0(#1)" : "+r"(r0) : "r"(r6), "r"(r1), "r"(r2) : "memory");
}

void _start(void) {
  call(63, 0, x, sizeof x);
  int wrong = digits_run(arena + 64, x, y) != DIGITS_BAD_ARENA || digits_run(arena, x, y);
  call(64, 1, y, sizeof y);
  call(93, wrong, 0, 0);
}
"""


@pytest.mark.parametrize("form", ["a", "o"])
def test_a_library_links_into_a_program_with_nothing_else(wherry, tmp_path, form):
    wherry("compile", DIGITS, "-t", "hexagon-v66", "-o", tmp_path / f"digits.{form}")
    (tmp_path / "main.c").write_text(PROGRAM)
    clang = "clang-22 --target=hexagon-unknown-linux-musl -mcpu=hexagonv66 -O1 -ffreestanding"
    link = f"-nostdlib -static -fuse-ld=lld main.c digits.{form}"
    subprocess.run(f"{clang} {link}".split(), cwd=tmp_path, check=True)
    printed = subprocess.check_output(
        ["qemu-hexagon", tmp_path / "a.out"], input=IMAGE["image"].tobytes(), timeout=60
    )
    outputs = {"probabilities": np.frombuffer(printed, np.float32)[None]}
    assert_outputs_match(outputs, onnxruntime_outputs(DIGITS, IMAGE))


def test_two_numbers_are_added_from_mlir(wherry):
    arguments = (ROOT / "examples/mlir/add.mlir", "-t", "hexagon-v73", "--on", "qemu")
    inputs = wherry.json("inspect", arguments[0])["inputs"]
    given = {row["name"]: np.array(n, row["dtype"]) for row, n in zip(inputs, (2, 3), strict=True)}
    assert list(wherry.run(arguments[0], given, *arguments[1:]).values()) == [5]


def test_a_module_for_a_newer_dsp_is_refused(wherry, tmp_path):
    module = tmp_path / "m.so"
    wherry("compile", DIGITS, "-t", "hexagon-v73", "-o", module)
    assert module.read_bytes()[36] == 0x73
    said = wherry.error("bench", module, "-t", "hexagon-v69", "--on", "qemu")
    assert "lacks v73" in said and said.endswith("compile MODEL -t hexagon-v69\n")
    wherry("bench", module, "-t", "hexagon-v79", "--on", "qemu")
    assert {row["device"] for row in wherry.json("inspect", module)["kernels"]} == {"hexagon"}


def test_hvx_floats_come_only_on_request_and_are_marked(wherry, tmp_path):
    def compile_for(target):
        said = wherry("compile", DIGITS, "-t", target, "-o", tmp_path / "m.s").stderr
        return said, bool(re.search(r"v\d+\.(qf32|sf)", (tmp_path / "m.s").read_text()))

    assert compile_for("hexagon-v79") == ("", False)
    target = "hexagon-v68,features=+hvx-qfloat"
    said, has_floats = compile_for(target)
    assert has_floats and "unproven" in said
    assert "QEMU lacks" in wherry.error("check", DIGITS, "-t", target, "--on", "qemu")


@pytest.mark.parametrize(
    ("target", "output", "due"),
    [
        ("hexagon-v66,features=+hvx-qfloat", "m.so", "v68 or later"),
        ("hexagon-v68,features=+hvx-length64b", "m.so", "128 bytes"),
        ("hexagon-v68,cpu=hexagonv60", "m.so", "hexagonv66"),
        ("hexagon-v68", "m.elf", "write a .so"),
    ],
)
def test_what_cannot_be_is_refused(wherry, tmp_path, target, output, due):
    assert due in wherry.error("compile", DIGITS, "-t", target, "-o", tmp_path / output)


def test_tvms_spelling(wherry):
    target = "llvm -mtriple=hexagon -mcpu=hexagonv69 -mattr=+hvxv69,+hvx-length128b"
    assert wherry.json("check", DIGITS, "-t", target, "--on", "qemu")["ok"]


def test_the_manual(wherry, tmp_path):
    run_page("hexagon.md", wherry, tmp_path)
