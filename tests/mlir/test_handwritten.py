"""Functions on scalars and memrefs, which are compiled as they are written."""

import subprocess

import numpy as np
import pytest

from harness import ROOT
from harness.mlir import assert_close, floats, integers

EXAMPLES = ROOT / "examples/mlir"

# Every kind of argument and result, a helper, a table, and memory from the arena and the stack.
EVERYTHING = """
memref.global "private" constant @table : memref<3xf32> = dense<[1.0, 10.0, 100.0]>

func.func @memcpy(%x: memref<4x3xf32>) -> memref<4x3xf32> {
  %y = memref.alloc() : memref<4x3xf32>
  linalg.tanh ins(%x : memref<4x3xf32>) outs(%y : memref<4x3xf32>)
  return %y : memref<4x3xf32>
}

func.func @everything(%flag: i1, %count: index, %v: vector<3xf32>, %x: memref<4x3xf32>,
                      %total: memref<4xf32>, %fresh: memref<4xf32> {wherry.output},
                      %column: memref<4x1xf32>) -> (i1, i64, vector<3xf32>, memref<4x3xf32>) {
  %y = call @memcpy(%x) : (memref<4x3xf32>) -> memref<4x3xf32>
  %table = memref.get_global @table : memref<3xf32>
  linalg.matvec ins(%y, %table : memref<4x3xf32>, memref<3xf32>) outs(%total : memref<4xf32>)
  %local = memref.alloca() : memref<3xf32>
  %c0 = arith.constant 0 : index
  vector.store %v, %local[%c0] : memref<3xf32>, vector<3xf32>
  linalg.matvec ins(%x, %local : memref<4x3xf32>, memref<3xf32>) outs(%fresh : memref<4xf32>)
  %part = memref.subview %x[0, 1] [4, 1] [1, 1]
      : memref<4x3xf32> to memref<4x1xf32, strided<[3, 1], offset: 1>>
  memref.copy %part, %column : memref<4x1xf32, strided<[3, 1], offset: 1>> to memref<4x1xf32>
  %true = arith.constant true
  %not = arith.xori %flag, %true : i1
  %square = arith.muli %count, %count : index
  %wide = arith.index_cast %square : index to i64
  %sines = math.sin %v : vector<3xf32>
  return %not, %wide, %sines, %y : i1, i64, vector<3xf32>, memref<4x3xf32>
}
"""


def written(folder, text):
    (folder / "model.mlir").write_text(text)
    return folder / "model.mlir"


@pytest.mark.parametrize(
    "target",
    [
        "host",
        "cortex-m4",
        *[
            pytest.param(name, marks=pytest.mark.slow)
            for name in [
                "aarch64-linux",
                "armv7-linux",
                "riscv64-linux-rvv",
                "riscv32",
                "cortex-m0",
            ]
        ],
    ],
)
def test_what_is_read_is_an_input_and_what_is_written_an_output(wherry, tmp_path, target):
    x, v, total = floats(4, 3), floats(3), floats(4)
    inputs = {"flag": np.False_, "count": np.int64(100_000), "v": v, "x": x, "total": total}
    device = [] if target == "host" else ["--on", "qemu"]
    outputs = wherry.run(written(tmp_path, EVERYTHING), inputs, "-t", target, *device)
    expected = {
        "total": total + np.tanh(x) @ np.float32([1, 10, 100]),
        "fresh": x @ v,
        "column": x[:, 1:2],
        "result0": np.True_,
        "result1": np.int64(10**10),
        "result2": np.sin(v),
        "result3": np.tanh(x),
    }
    assert list(outputs) == list(expected)
    for name, value in expected.items():
        assert_close(outputs[name], value, name)


def test_free_sizes_reach_outputs_and_the_arena(wherry, tmp_path):
    text = """
      !v = memref<?xi32>
      func.func @f(%x: !v {wherry.sizes = ["n"]}, %y: !v {wherry.sizes = ["2*n"]}) {
        %c0 = arith.constant 0 : index
        %n = memref.dim %x, %c0 : !v
        %squares = memref.alloc(%n) : !v
        %cubes = memref.alloc(%n) : !v
        linalg.mul ins(%x, %x : !v, !v) outs(%squares : !v)
        linalg.mul ins(%x, %squares : !v, !v) outs(%cubes : !v)
        affine.for %i = 0 to %n {
          %a = affine.load %squares[%i] : !v
          %b = affine.load %cubes[%i] : !v
          affine.store %a, %y[2 * %i] : !v
          affine.store %b, %y[2 * %i + 1] : !v
        }
        memref.dealloc %squares : !v
        return
      }"""
    wherry("compile", written(tmp_path, text), "-o", tmp_path / "f.so")
    for x in integers(0), integers(3), integers(5000):
        assert_close(
            wherry.run(tmp_path / "f.so", {"x": x})["y"], np.stack([x**2, x**3], 1).ravel()
        )


def test_an_llvm_function_says_what_its_pointers_hold(wherry, tmp_path):
    text = """
      llvm.func @f(%x: !llvm.ptr {wherry.type = memref<2xf32>},
                   %y: !llvm.ptr {wherry.type = memref<2xf32>}) -> f32 {
        %second = llvm.getelementptr %x[1] : (!llvm.ptr) -> !llvm.ptr, f32
        %v = llvm.load %second : !llvm.ptr -> f32
        %e = llvm.intr.exp(%v) : (f32) -> f32
        llvm.store %e, %y : f32, !llvm.ptr
        llvm.return %v : f32
      }"""
    x = floats(2)
    outputs = wherry.run(written(tmp_path, text), {"x": x})
    assert_close(outputs["y"], np.float32([np.exp(x[1]), 0]))
    assert_close(outputs["result"], x[1])


def test_a_tile_in_the_vector_dialect(wherry, tmp_path):
    text = """
      func.func @f(%a: memref<4x3xf32>, %b: memref<3x8xf32>, %c: memref<4x8xf32>) -> vector<4xf32> {
        %c0 = arith.constant 0 : index
        %pad = arith.constant 0.0 : f32
        %zeros = arith.constant dense<0.0> : vector<4x8xf32>
        %x = vector.transfer_read %a[%c0, %c0], %pad : memref<4x3xf32>, vector<4x3xf32>
        %y = vector.transfer_read %b[%c0, %c0], %pad : memref<3x8xf32>, vector<3x8xf32>
        %p = vector.contract {iterator_types = ["parallel", "parallel", "reduction"],
            indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>,
                             affine_map<(i, j, k) -> (i, j)>]}
            %x, %y, %zeros : vector<4x3xf32>, vector<3x8xf32> into vector<4x8xf32>
        %t = math.tanh %p : vector<4x8xf32>
        vector.transfer_write %t, %c[%c0, %c0] : vector<4x8xf32>, memref<4x8xf32>
        %none = arith.constant dense<0.0> : vector<4xf32>
        %sums = vector.multi_reduction <add>, %p, %none [1] : vector<4x8xf32> to vector<4xf32>
        return %sums : vector<4xf32>
      }"""
    a, b = floats(4, 3), floats(3, 8)
    outputs = wherry.run(written(tmp_path, text), {"a": a, "b": b})
    assert_close(outputs["c"], np.tanh(a @ b))
    assert_close(outputs["result"], (a @ b).sum(1))


def test_an_intrinsic_runs_on_its_architecture(wherry):
    a, b = (integers(8, dtype=np.int16, low=-30000, high=30000, seed=seed) for seed in (0, 1))
    outputs = wherry.run(
        EXAMPLES / "intrinsic.mlir", {"a": a, "b": b}, "-t", "aarch64-linux", "--on", "qemu"
    )
    assert_close(outputs["result"], ((a.astype(np.int32) * b) >> 15).astype(np.int16))


def test_an_archive_links_into_a_c_program(wherry, tmp_path):
    np.save(tmp_path / "a.npy", np.float32(2))
    frozen = f"a={tmp_path / 'a.npy'}"
    wherry(
        "compile",
        EXAMPLES / "scale.mlir",
        "--dim",
        "n=11",
        "--freeze",
        frozen,
        "-o",
        tmp_path / "scale.a",
    )
    (tmp_path / "main.c").write_text("""#include "scale.h"
      #include <stdio.h>
      int main(void) {
        static _Alignas(SCALE_ARENA_ALIGN) uint8_t arena[SCALE_ARENA_BYTES + 1];
        float x[11] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, y[12] = {[11] = -1};
        int status = scale_run(arena, x, y);
        for (int i = 0; i < 12; ++i)
          printf("%.9g ", y[i]);
        return status;
      }""")
    subprocess.run(["cc", "main.c", "scale.a", "-o", "main"], cwd=tmp_path, check=True)
    printed = np.float64(subprocess.check_output(tmp_path / "main").split())
    np.testing.assert_allclose(printed, [*(2 * np.exp(np.arange(11))), -1], rtol=1e-6)


@pytest.mark.parametrize(
    ("form", "mark"),
    [
        ("s", b"sqdmulh"),
        ("ll", b"neon.sqdmulh"),
        ("mlir", b"llvm.call_intrinsic"),
        ("o", b"\x7fELF"),
    ],
)
def test_other_forms(wherry, tmp_path, form, mark):
    output = tmp_path / f"out.{form}"
    wherry("compile", EXAMPLES / "intrinsic.mlir", "-t", "aarch64-linux", "-o", output)
    assert mark in output.read_bytes()


def test_check_needs_the_expected_outputs(wherry, tmp_path):
    model, inputs, expected = EXAMPLES / "add.mlir", tmp_path / "in.npz", tmp_path / "out.npz"
    assert "--expect" in wherry.error("check", model)
    np.savez(inputs, a=np.int32(2), b=np.int32(3))
    np.savez(expected, result=np.int32(5))
    wherry("check", model, "-i", inputs, "--expect", expected)
    np.savez(expected, result=np.int32(6))
    message = wherry("check", model, "-i", inputs, "--expect", expected, status=1).stderr
    assert "the output 'result' differs" in message
