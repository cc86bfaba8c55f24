"""Code makes no access that its CPU traps. `--on qemu` would fail the run: see test_strict.py."""

import re
from pathlib import Path

import numpy as np
import pytest

from harness import ROOT
from harness.cases import Batch
from harness.quantized import activations, assert_within_one_step, biases, filters, integers, qdq
from harness.tflite import assert_same, micro_outputs
from harness.toolchains import QUICK, SLOW, run

CASES = Path(__file__).with_name("alignment")
ROW_OF_22 = CASES / "cortex_m_unaligned_trap.tflite"


@pytest.mark.parametrize("target", ["hexagon-v68", "armv7-linux", "triple=riscv32-linux-gnu"])
def test_no_address_claims_eight_bytes_on_a_32_bit_target(wherry, tmp_path, target):
    digits = ROOT / "examples/digits/digits.onnx"
    wherry("compile", digits, "-t", target, "-o", tmp_path / "m.so", "--dump-ir", tmp_path)
    code = (tmp_path / "91-translated.ll").read_text()
    assert set(re.findall(r"(?:load|store) ptr\b.*, align (\d+)", code)) == {"4"}


@pytest.mark.parametrize("threads", [1, 3])
def test_task_frames_on_hexagon(wherry, threads):
    model, inputs = CASES / "two_branches.tflite", {"x": integers(1, 32, 32, 64, dtype=np.int8)}
    outputs = wherry.run(model, inputs, "-t", "hexagon-v68", "--on", "qemu", "--threads", threads)
    assert_same(outputs, micro_outputs(model, inputs))


def ragged_layers():
    """Rows of bytes that start at every remainder, in the caller's memory and in the arena."""
    grid = "q = QuantizeLinear(t, x_s, x_z); h = DequantizeLinear(q, x_s, x_z)"
    for dtype in np.int8, np.uint8, np.int16:
        name, x = dtype.__name__, activations(3, 21, dtype=dtype)
        nodes = f"t = MatMul(x, v); {grid}; r = MatMul(h, w)"
        yield qdq(f"rows_{name}", nodes, np.int8, x=x, v=filters(21, 18), w=filters(18, 5))
    for channels in 3, 6, 8:
        x, w = activations(1, channels, 5, 7, dtype=np.int8), filters(5, channels, 3, 3)
        yield qdq(f"dense_{channels}", "r = Conv(x, w, b)", np.int8, x=x, w=w, b=biases(x, w, 5))
        nodes = f"r = Conv<group={channels}, pads=[1, 1, 1, 1]>(x, w)"
        yield qdq(f"depthwise_{channels}", nodes, np.int8, x=x, w=filters(channels, 1, 3, 3))


@pytest.mark.parametrize(
    "target",
    [
        "cortex-m4",
        *(
            pytest.param(target, marks=pytest.mark.slow)
            for target in ["cortex-m3", "cortex-m7", "cortex-m33", "cortex-m55"]
        ),
    ],
)
def test_rows_of_any_length_on_cortex_m(wherry, tmp_path, target):
    batch = Batch.of(list(ragged_layers()), tmp_path / "m.onnx")
    outputs = wherry.run(batch.model, batch.inputs, "-t", target, "--on", "qemu")
    assert_within_one_step(outputs, batch.expected)


FIRMWARE = r"""
#include "net.h"
#include <stdio.h>

static _Alignas(NET_ARENA_ALIGN) uint8_t arena[NET_ARENA_BYTES];
static _Alignas(4) int8_t x[NET_INPUT0_ELEMENTS + 3], y[NET_OUTPUT0_ELEMENTS + 3];

static void trap(uint32_t on) {
  volatile uint32_t* ccr = (volatile uint32_t*)0xE000ED14;
  *ccr = (*ccr & ~8U) | on << 3;
  __asm__ volatile("dsb; isb" ::: "memory");
}

int main(void) {
  for (int offset = 0; offset < 4; ++offset) {
    for (int i = 0; i < NET_INPUT0_ELEMENTS; ++i)
      x[offset + i] = (int8_t)(i * 37);
    trap(1);
    int status = net_run(arena, x + offset, y + offset);
    trap(0);
    for (int i = 0; i < NET_OUTPUT0_ELEMENTS && status == NET_OK; ++i)
      printf("%d\n", y[offset + i]);
  }
  return 0;
}
"""


@pytest.mark.parametrize(
    ("target", "form"),
    [("cortex-m4", "a"), pytest.param("cortex-m55", "o", marks=pytest.mark.slow)],
)
def test_a_library_takes_buffers_at_any_address_with_the_trap_on(wherry, tmp_path, target, form):
    (gcc, qemu), *_ = (row[1:] for row in QUICK + SLOW if row[0] == target)
    wherry("compile", ROW_OF_22, "-t", target, "-o", tmp_path / f"net.{form}")
    (tmp_path / "main.c").write_text(FIRMWARE)
    run(*gcc, "-O1", "main.c", f"net.{form}", cwd=tmp_path)
    due = micro_outputs(ROW_OF_22, {"x": (np.arange(22) * 37).astype(np.int8)[None]})["y"]
    assert list(map(int, run(*qemu, "a.out", cwd=tmp_path).split())) == due[0].tolist() * 4
