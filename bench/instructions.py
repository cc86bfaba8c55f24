#!/usr/bin/env python3
"""Count instructions and bytes on emulated targets. docs/performance.md has the method."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

from engines import BUILD
from report import publish, table
from subjects import Catalog

ROOT = Path(__file__).resolve().parents[1]
# The emulator's RVV registers are as short as the preset allows, which is 128 bits.
TARGETS = ["aarch64-linux", "armv7-linux", "riscv64-linux-rvv", "sifive-u74"]
INT8_TARGETS = [
    "raspberry-pi-5",
    "aarch64-linux,cpu=cortex-a710",
    *TARGETS,
    "cortex-m4",
    "cortex-m55",
]
SMALL_MODELS = [ROOT / "examples/digits/digits.onnx", ROOT.parent / "shared/models/real/mnist.onnx"]
POINTWISE = """
<ir_version: 8, opset_import: ["" : 17]>
pointwise (float[1, 512, 14, 14] x) => (float[1, 512, 14, 14] y) { y = Conv (x, w) }
"""
INT8_POINTWISE = """
<ir_version: 8, opset_import: ["" : 17]>
pointwise (int8[1, 512, 14, 14] x) => (int8[1, 512, 14, 14] y)
<float x_scale = {0.02}, int8 x_zero = {-5}, float y_scale = {0.4}, int8 y_zero = {3}>
{ y = QLinearConv (x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias) }
"""


def wherry(*args: str | Path) -> str:
    result = subprocess.run(
        [BUILD / "bin/wherry", *args], stdout=subprocess.PIPE, text=True, check=False
    )
    if result.returncode != 0:
        sys.exit(1)
    return result.stdout


def check_and_measure(model: Path, target: str) -> dict[str, Any]:
    wherry("check", model, "-t", target, "--on", "qemu")
    return dict(json.loads(wherry("bench", model, "-t", target, "--on", "qemu", "--json")))


def pointwise(int8: bool) -> onnx.ModelProto:
    random, shape = np.random.default_rng(0), (512, 512, 1, 1)
    weights: dict[str, Any] = {"w": random.standard_normal(shape, dtype=np.float32)}
    if int8:
        weights = {
            "w": random.integers(-127, 128, shape, dtype=np.int8),
            "w_scale": random.uniform(0.002, 0.006, 512).astype(np.float32),
            "w_zero": np.zeros(512, np.int8),
            "bias": random.integers(-9999, 9999, 512, dtype=np.int32),
        }
    model = onnx.parser.parse_model(INT8_POINTWISE if int8 else POINTWISE)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    return model


def instruction_table(targets: list[str], folder: Path, int8: bool = False) -> str:
    onnx.save(pointwise(int8), folder / "pointwise.onnx")
    rows = [["target", "instructions", "a multiply-add"]]
    for target in targets:
        run = check_and_measure(folder / "pointwise.onnx", target)
        count = run["instructions"]
        rows.append([f"`{target}`", f"{count:,}", f"{count / run['macs']:.3f}"])
    return table(rows)


def network_table() -> str:
    catalog, rows = Catalog(), [["model", "instructions", "a multiply-add"]]
    for name in "mobilenet_v2", "mobilenet_v2_int8":
        run = check_and_measure(catalog.subject(name).model, "raspberry-pi-5")
        count = run["instructions"]
        rows.append([name, f"{count:,}", f"{count / run['macs']:.3f}"])
    return table(rows)


def size_table(models: list[Path], folder: Path) -> str:
    rows = [["model", "code", "weights", "arena", "stack bound", "stack used", "instructions"]]
    target, firmware = "cortex-m4,board=mps2-an386", folder / "model.elf"
    for model in models:
        run = check_and_measure(model, target)
        wherry("compile", model, "-t", target, "-o", firmware)
        info = json.loads(wherry("inspect", firmware, "--json"))
        figures = [info[f"{part}_bytes"] for part in ("code", "weight", "arena", "stack")]
        figures += [run["measured_stack_bytes"], run["instructions"]]
        rows.append([model.stem, *(f"{figure:,}" for figure in figures)])
    return table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    present = [model for model in SMALL_MODELS if model.exists()]
    add("--targets", nargs="*", default=TARGETS, help="for the convolution")
    add("--int8-targets", nargs="*", default=INT8_TARGETS, help="for its int8 form")
    add("--models", nargs="*", type=Path, default=present, help="for the Cortex-M4")
    add("--networks", action="store_true", help="also MobileNetV2 on a Cortex-A76")
    add("--write", type=Path, metavar="PAGE", help="rewrite the tables in this page")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.targets:
            publish(args.write, "instructions", instruction_table(args.targets, Path(folder)))
        if args.int8_targets:
            counts = instruction_table(args.int8_targets, Path(folder), int8=True)
            publish(args.write, "int8 instructions", counts)
        if args.networks:
            publish(args.write, "network instructions", network_table())
        if args.models:
            publish(args.write, "size", size_table(args.models, Path(folder)))


if __name__ == "__main__":
    main()
