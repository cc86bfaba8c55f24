"""The examples, the manual, the kinds of file that MLIR comes in, and what is wrong with some."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import ROOT
from harness.docs import run_page
from harness.mlir import assert_close, floats
from harness.models import write_model

EXAMPLES = ROOT / "examples/mlir"


def kernels(wherry, model, folder, *args):
    wherry("compile", model, "-o", folder / "model.so", *args)
    described = wherry.json("inspect", folder / "model.so")
    rows = [(kernel["operations"], kernel["schedule"]) for kernel in described["kernels"]]
    return rows, described["code_bytes"]


def test_the_manual(wherry, tmp_path):
    assert "sqdmulh" in run_page("mlir.md", wherry, tmp_path)


@pytest.mark.parametrize("sizes", [[], ["--dim", "m=100", "--dim", "k=96", "--dim", "n=200"]])
def test_a_matrix_product_gets_the_kernel_of_onnx_matmul(wherry, tmp_path, sizes):
    graph = "g (float[m, k] a, float[k, n] b) => (float[m, n] y) { y = MatMul(a, b) }"
    twin = kernels(wherry, write_model(tmp_path / "twin.onnx", graph), tmp_path, *sizes)
    assert [operations for operations, _ in twin[0]] == ["matmul"]
    assert kernels(wherry, EXAMPLES / "matmul.mlir", tmp_path, *sizes) == twin
    a, b = floats(100, 96), floats(96, 200)
    assert_close(wherry.run(tmp_path / "model.so", {"a": a, "b": b})["result"], a @ b)


def test_padding_bias_and_clamp_fuse_into_a_convolution(wherry, tmp_path):
    np.save(tmp_path / "filter.npy", floats(32, 3, 3, 16))
    frozen = f"filter={tmp_path / 'filter.npy'}"
    rows, _ = kernels(wherry, EXAMPLES / "convolution.mlir", tmp_path, "--freeze", frozen)
    assert [operations for operations, _ in rows] == ["conv+add+min+max"]


def test_files_are_told_by_content(wherry, tmp_path):
    text = """func.func @f(%x: tensor<2xf32> {wherry.name = "x"}) -> tensor<2xf32> {
        %w = arith.constant dense_resource<w> : tensor<2xf32>
        %y = arith.mulf %x, %w : tensor<2xf32>
        return %y : tensor<2xf32>
      }
      {-# dialect_resources: { builtin: { w: "0x0400000000000040000040C0" } } #-}
    """
    (tmp_path / "text.onnx").write_text("\ufeff" + text, newline="\r\n")
    tool = shutil.which("mlir-opt-22") or "mlir-opt"
    for name, flag in ("bytecode", "--emit-bytecode"), ("generic", "--mlir-print-op-generic"):
        subprocess.run([tool, flag, "-o", tmp_path / name], input=text, text=True, check=True)
    for name in "text.onnx", "bytecode", "generic":
        outputs = wherry.run(tmp_path / name, {"x": np.float32([1, 5])})
        assert_close(outputs["result"], np.float32([2, -15]))
    whole = (tmp_path / "bytecode").read_bytes()
    for length in 4, 20, len(whole) - 5:
        (tmp_path / "cut").write_bytes(whole[:length])
        assert "write it again" in wherry.error("inspect", tmp_path / "cut")


REFUSED = (Path(__file__).parent / "refused.mlir").read_text().split("// ----- ")[1:]


@pytest.mark.parametrize("text", REFUSED, ids=lambda text: text.split()[0])
def test_refusals_give_the_line_the_cause_and_the_cure(wherry, tmp_path, text):
    model, module = tmp_path / "model.mlir", tmp_path / "model.so"
    model.write_text(f"// {text}")
    [(number, line)] = [row for row in enumerate(text.splitlines(), 1) if " => " in row[1]]
    cause, cure = line.split("// ")[1].split(" => ")
    message, hint = wherry.error("compile", model, "-t", "x86-64", "-o", module).split("\nhint: ")
    assert message.startswith(f"error: '{model}', line {number}: ")
    assert cause in message
    assert cure in hint
    assert not module.exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("// nothing yet\n", "defines no function"),
        ("module {" * 100_000, "nest more than 200 deep"),
        ("fnuc @f()", "line 1"),
    ],
    ids=["empty", "deep", "misspelt"],
)
def test_files_without_a_function(wherry, tmp_path, text, cause):
    (tmp_path / "model.mlir").write_text(text)
    assert cause in wherry.error("inspect", tmp_path / "model.mlir")


@pytest.mark.parametrize(("mark", "answer"), [("", 1), ("attributes {wherry.entry}", 2)])
def test_a_mark_chooses_the_entry_over_main(wherry, tmp_path, mark, answer):
    (tmp_path / "model.mlir").write_text(f"""
      func.func @other() -> i32 {mark} {{
        %two = arith.constant 2 : i32
        return %two : i32
      }}
      func.func @main() -> i32 {{
        %one = arith.constant 1 : i32
        return %one : i32
      }}""")
    assert wherry.run(tmp_path / "model.mlir", {})["result"] == answer
