#!/usr/bin/env python3
"""Count the packets of int8 models on Hexagon, with HVX and without. See docs/performance.md."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

from fill import GRAPHS, fill
from instructions import ROOT, wherry
from int8_models import quantize
from report import publish, table

HVX, SCALAR = "hexagon-v68", "hexagon-v68,features=-hvx"
TINY = ["ad01_int8", "kws_int8", "resnet8_int8", "vww_96_int8"]
POINTWISE = """
<ir_version: 8, opset_import: ["" : 17]>
pointwise (uint8[1, 512, 14, 14] x) => (uint8[1, 512, 14, 14] y) {
  y = QLinearConv (x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias)
}
"""


def pointwise(folder: Path) -> Path:
    random = np.random.default_rng(0)
    weights: dict[str, np.typing.ArrayLike] = {
        "x_scale": np.float32(0.02),
        "x_zero": np.uint8(117),
        "w": random.integers(-127, 128, (512, 512, 1, 1), np.int8),
        "w_scale": random.uniform(0.0005, 0.001, 512).astype(np.float32),
        "w_zero": np.zeros(512, np.int8),
        "y_scale": np.float32(0.05),
        "y_zero": np.uint8(131),
        "bias": random.integers(-9000, 9000, 512, np.int32),
    }
    model = onnx.parser.parse_model(POINTWISE)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()
    )
    path = folder / "pointwise_int8.onnx"
    onnx.save(model, path)
    np.savez(path.with_suffix(".inputs.npz"), x=random.integers(0, 256, (1, 512, 14, 14), np.uint8))
    return path


def outputs(file: Path, inputs: Path, device: str, folder: Path) -> dict[str, bytes]:
    wherry("run", file, "-i", inputs, "-o", folder / "out.npz", "--on", device)
    return {name: value.tobytes() for name, value in np.load(folder / "out.npz").items()}


def row(model: Path, folder: Path) -> list[str]:
    inputs, module = model.with_suffix(".inputs.npz"), folder / "module.so"
    here = outputs(model, inputs, "local", folder)
    packets = []
    for target in HVX, SCALAR:
        wherry("compile", model, "-t", target, "-o", module)
        if outputs(module, inputs, "qemu", folder) != here:
            sys.exit(f"error: {model} gives other bits on {target} than on this machine")
        run = json.loads(wherry("bench", module, "-i", inputs, "--on", "qemu", "--json"))
        packets.append(run["instructions"])
    hvx, scalar = packets
    return [
        model.stem,
        f"{hvx:,}",
        f"{hvx / run['macs']:.4f}",
        f"{scalar:,}",
        f"{scalar / hvx:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="*", help="each with X.inputs.npz beside it")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="rewrite the table in this page")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tiny = [ROOT.parent / f"shared/models/real/{stem}.tflite" for stem in TINY]
        models = args.models or [
            pointwise(folder),
            quantize(fill(GRAPHS["mobilenet_v2"], folder)),
            *filter(Path.exists, tiny),
        ]
        heading = ["model", "packets", "a multiply-add", "without HVX", "ratio"]
        publish(args.write, "hexagon", table([heading, *(row(model, folder) for model in models)]))


if __name__ == "__main__":
    main()
