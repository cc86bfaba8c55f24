"""`--on qemu` fails what hardware would. Each slip is hand-written MLIR, with its right form."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from harness import ROOT

DIGITS = ROOT / "examples/digits/digits.onnx"
BYTES = np.arange(1, 65, dtype=np.int8)

# Copies a value from byte `from` of x to byte `to` of y, and promises that both are aligned.
COPY = """
llvm.func @copy(%x: !llvm.ptr {wherry.type = memref<64xi8>, wherry.input}, %from: i32, %to: i32,
                %y: !llvm.ptr {wherry.type = memref<64xi8>, wherry.output}) {
  %source = llvm.getelementptr %x[%from] : (!llvm.ptr, i32) -> !llvm.ptr, i8
  %target = llvm.getelementptr %y[%to] : (!llvm.ptr, i32) -> !llvm.ptr, i8
  %value = llvm.load volatile %source {alignment = ALIGN} : !llvm.ptr -> TYPE
  llvm.store volatile %value, %target {alignment = ALIGN} : TYPE, !llvm.ptr
  llvm.return
}
"""

# Writes one element of a buffer in the arena, and reads another.
ARENA = """
func.func @arena(%write: index, %read: index) -> f32 {
  %buffer = memref.alloc() : memref<128xf32>
  %one = arith.constant 1.0 : f32
  memref.store %one, %buffer[%write] : memref<128xf32>
  %value = memref.load %buffer[%read] : memref<128xf32>
  return %value : f32
}
"""


class Program:
    def __init__(self, wherry, folder, text, target):
        self.wherry, self.inputs = wherry, folder / "inputs.npz"
        self.options = folder / "m.mlir", "-t", target, "--on", "qemu"
        (folder / "m.mlir").write_text(text)

    def result(self, inputs):
        (output,) = self.wherry.run(self.options[0], inputs, *self.options[1:]).values()
        return output

    def error(self, inputs):
        np.savez(self.inputs, **inputs)
        return self.wherry.error("run", *self.options, "-i", self.inputs)


def copier(wherry, folder, target, kind, alignment):
    return Program(
        wherry, folder, COPY.replace("TYPE", kind).replace("ALIGN", str(alignment)), target
    )


def copy(source, to):
    return {"x": BYTES, "from": np.int32(source), "to": np.int32(to)}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("target", "kind", "alignment"),
    [
        ("hexagon-v68", "i64", 8),
        ("riscv32", "i32", 4),
        ("cortex-m4", "i32", 4),
        slow("hexagon-v68", "i16", 2),
        slow("riscv64-linux", "i64", 8),
        slow("riscv64-linux", "i16", 2),
        slow("riscv64-linux-rvv", "vector<4xi32>", 4),
        slow("cortex-m55", "vector<4xi32>", 4),
    ],
)
def test_a_misaligned_access_fails_the_run(wherry, tmp_path, target, kind, alignment):
    program, off = copier(wherry, tmp_path, target, kind, alignment), alignment // 2
    assert program.result(copy(alignment, 0))[0] == BYTES[alignment]
    for inputs, access in (copy(off, 0), "load"), (copy(0, off), "store"):
        due = "access" if target == "cortex-m4" else f"{access} of {alignment} bytes"
        assert f"a misaligned {due}" in program.error(inputs)


@pytest.mark.parametrize(
    ("target", "kind", "alignment"),
    [
        ("aarch64-linux", "i64", 8),
        slow("riscv64-linux-rvv", "vector<16xi8>", 1),
        slow("cortex-m55", "vector<16xi8>", 1),
    ],
)
def test_what_the_cpu_allows_passes(wherry, tmp_path, target, kind, alignment):
    copied = copier(wherry, tmp_path, target, kind, alignment).result(copy(3, 1))
    assert copied[1:9].tolist() == BYTES[3:11].tolist()


def test_a_board_may_leave_the_unaligned_trap_off(wherry, tmp_path):
    board = json.loads((ROOT / "boards/mps2-an386/board.json").read_text())
    board["constants"]["UNALIGN_TRP"] = 0
    (tmp_path / "board.json").write_text(json.dumps(board))
    program = copier(wherry, tmp_path, f"cortex-m4,board={tmp_path}", "i32", 4)
    assert program.result(copy(3, 1))[1:5].tolist() == BYTES[3:7].tolist()


@pytest.mark.parametrize(
    "target", ["hexagon-v68", *map(slow, ["aarch64-linux", "armv7-linux", "riscv64-linux"])]
)
def test_tensors_end_at_a_guard_page(wherry, tmp_path, target):
    program = copier(wherry, tmp_path, target, "i8", 1)
    assert program.result(copy(63, 63))[63] == BYTES[63]
    for inputs in copy(64, 0), copy(0, 64):
        assert "Segmentation fault" in program.error(inputs)


def touch(write, read):
    return {"write": np.int64(write), "read": np.int64(read)}


@pytest.mark.parametrize("target", ["hexagon-v68", "cortex-m4"])
def test_the_arena_starts_poisoned(wherry, tmp_path, target):
    program = Program(wherry, tmp_path, ARENA, target)
    assert program.result(touch(127, 127)) == 1
    assert np.isnan(program.result(touch(127, 0)))


def test_a_write_past_the_arena_fails_the_run(wherry, tmp_path):
    program = Program(wherry, tmp_path, ARENA, "aarch64-linux")
    assert "wrote past the end of its arena" in program.error(touch(128, 0))


@pytest.mark.parametrize("command", ["run", "bench"])
def test_the_error_names_the_layer(wherry, tmp_path, command):
    """The first release made this module, of y = MatMul(Softmax(x), w). Only the product is shared
    among threads, and its task loads two words of its frame as one."""
    module = Path(__file__).with_name("alignment") / "misaligned_task.so"
    np.savez(tmp_path / "x.npz", x=np.ones((16, 8), np.float32))
    said = wherry.error(command, module, "-i", tmp_path / "x.npz", "--on", "qemu")
    assert "a misaligned" in said and "did not finish is 'y' (matmul)" in said


@pytest.fixture
def without_plugins(tmp_path):
    """An environment whose qemu-hexagon refuses -plugin, as Debian's static QEMU 10 does."""
    script = tmp_path / "qemu-hexagon"
    script.write_text(f"""#!/bin/sh
        case " $* " in *" -plugin "*) echo "qemu: unknown option 'plugin'" >&2; exit 1;; esac
        exec {shutil.which("qemu-hexagon")} "$@"
    """)
    script.chmod(0o755)
    return {"PATH": f"{tmp_path}:{os.environ['PATH']}"}


def test_a_qemu_without_plugins_says_so_once_and_does_the_rest(wherry, without_plugins):
    there = DIGITS, "-t", "hexagon-v68", "--on", "qemu", "--json"
    note = "note: this qemu-hexagon takes no plugins, so it cannot check alignment"
    assert wherry("check", *there, env=without_plugins).stderr == f"{note}\n"
    timed = wherry("bench", *there, env=without_plugins)
    assert timed.stderr == f"{note} or count instructions\n"
    assert "median_ms" in timed.stdout and "instructions" not in timed.stdout
