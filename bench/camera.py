#!/usr/bin/env python3
"""Time MobileNetV2 on a camera's frames, beside the bare model on floats."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import engines
from deploy import compile_cost
from report import publish, table
from subjects import Catalog, Subject
from timing import median_milliseconds, turn, wait_until_idle

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
#: Where each channel of a frame comes from, in RGBA.
FRAMES = {"rgb": [0, 1, 2], "bgr": [2, 1, 0], "rgba": [0, 1, 2, 3]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="for each module and row")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="rewrite the table in this page")
    args = parser.parse_args()
    network = Catalog().subject("mobilenet_v2")
    model, ((name, like),) = network.model, network.inputs.items()
    rgba = np.random.default_rng(0).integers(0, 256, (1, *like.shape[2:], 4), np.uint8)
    floats = ((rgba[..., :3] / 255 - MEAN) / STD).astype(np.float32).transpose(0, 3, 1, 2).copy()
    due = engines.onnxruntime()(model, {name: floats}, 1)()
    subject = Subject(network.name, model, {name: floats}, due)
    normalise = f"mean={','.join(map(str, MEAN))},std={','.join(map(str, STD))}"

    rows = [["threads", "bare ms", *(f"{frame} over bare" for frame in FRAMES)]]
    with tempfile.TemporaryDirectory() as folder:
        inputs = {"bare": floats, **{frame: rgba[..., at].copy() for frame, at in FRAMES.items()}}
        for frame in inputs:
            flags = [] if frame == "bare" else [f"--input=u8,nhwc,{frame},{normalise}"]
            compile_cost(model, Path(folder, f"{frame}.so"), *flags)
        for threads in 1, 2:
            runs = {
                frame: engines.wherry()(Path(folder, f"{frame}.so"), {name: x}, threads)
                for frame, x in inputs.items()
            }
            for run in runs.values():
                subject.check(run())
            wait_until_idle()
            turns = {frame: partial(turn, run) for frame, run in runs.items()}
            bare, *others = median_milliseconds(turns, args.seconds, 20).values()
            rows.append([str(threads), f"{bare:.2f}", *(f"{ms / bare:.3f}" for ms in others)])
    publish(args.write, "camera", table(rows))


if __name__ == "__main__":
    main()
