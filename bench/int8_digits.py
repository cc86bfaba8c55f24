#!/usr/bin/env python3
"""The digits model before and after `wherry quantize`. docs/performance.md has the method."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import engines
from instructions import ROOT, check_and_measure, wherry
from report import publish, table

HELD_OUT = 360
TARGET = "sifive-e31,board=sifive_e"


def accuracy(model: Path, folder: Path) -> str:
    wherry("compile", model, "-o", folder / "model.so")
    (given,) = json.loads(wherry("inspect", model, "--json"))["inputs"]
    digits, load, right = load_digits(), engines.wherry(), 0
    for levels, label in zip(digits.images[-HELD_OUT:], digits.target[-HELD_OUT:], strict=True):
        image = (levels / 16).reshape(given["shape"])
        if "scale" in given:
            image = np.round(image / given["scale"]) + given["zero_point"]
        run = load(folder / "model.so", {given["name"]: image.astype(given["dtype"])}, 1)
        right += run()[0].argmax() == label
    return f"{right} ({right / HELD_OUT:.1%})"


def row(model: Path, folder: Path) -> list[str]:
    wherry("compile", model, "-t", TARGET, "-o", folder / "model.elf")
    info = json.loads(wherry("inspect", folder / "model.elf", "--json"))
    figures = [info[f"{part}_bytes"] for part in ("code", "weight", "arena")]
    figures.append(check_and_measure(model, TARGET)["instructions"])
    return [accuracy(model, folder), *(f"{figure:,}" for figure in figures)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", type=Path, metavar="PAGE", help="rewrite the table in this page")
    args = parser.parse_args()
    rows = [["model", f"right, of {HELD_OUT}", "code", "weights", "arena", "instructions"]]
    with tempfile.TemporaryDirectory() as name:
        folder, floats = Path(name), ROOT / "examples/digits/digits.onnx"
        samples, integers = folder / "samples", folder / "int8.onnx"
        script = ROOT / "examples/microcontroller/samples.py"
        subprocess.run([sys.executable, script, samples], check=True)
        wherry("quantize", floats, "--calibrate", samples, "--integer-io", "-o", integers)
        rows += [["float32", *row(floats, folder)], ["int8", *row(integers, folder)]]
    publish(args.write, "int8-digits", table(rows))


if __name__ == "__main__":
    main()
