#!/usr/bin/env python3
"""What Python pays for an import, and for a call of a tiny model, beside ONNX Runtime."""

import argparse
import os
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx.parser

from report import publish, table

BUILD = Path(os.environ.get("WHERRY_BUILD", Path(__file__).resolve().parent.parent / "build"))
MODEL = """<ir_version: 8, opset_import: ["" : 17]>
tiny (float[1, 4] x) => (float[1, 4] y) { y = Add (x, x) }"""
ROUNDS, CALLS = 15, 5000


def import_seconds(package: str) -> float:
    source = (
        f"import time; t = time.perf_counter(); import {package}; print(time.perf_counter() - t)"
    )
    env = {**os.environ, "PYTHONPATH": str(BUILD / "python")}
    runs = [subprocess.check_output([sys.executable, "-c", source], env=env) for _ in range(7)]
    return statistics.median(map(float, runs))


def call_seconds(calls: list[Callable[[], object]]) -> list[float]:
    """The calls take turns, so that a slow spell of the machine's falls on all of them."""
    rounds = [[timeit.timeit(call, number=CALLS) / CALLS for call in calls] for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", type=Path, metavar="PAGE", help="put the table in this page")
    page = parser.parse_args().write
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.path.insert(0, str(BUILD / "python"))
    import onnxruntime

    import wherry

    model = onnx.parser.parse_model(MODEL).SerializeToString()
    x = np.arange(4, dtype=np.float32).reshape(1, 4)
    theirs, ours = onnxruntime.InferenceSession(model), wherry.InferenceSession(model)
    module = wherry.compile(model)
    for result in theirs.run(None, {"x": x})[0], ours.run(None, {"x": x})[0], module.run(x)["y"]:
        np.testing.assert_array_equal(result, x + x)
    peer, session, direct = call_seconds(
        [
            lambda: theirs.run(None, {"x": x}),
            lambda: ours.run(None, {"x": x}),
            lambda: module.run(x=x),
        ]
    )
    imports = [f"{import_seconds(name) * 1e3:.0f} ms" for name in ("wherry", "onnxruntime")]
    rows = [
        ["what", "Wherry", "ONNX Runtime"],
        ["`InferenceSession.run`", f"{session * 1e6:.1f} µs", f"{peer * 1e6:.1f} µs"],
        ["`Module.run`", f"{direct * 1e6:.1f} µs", ""],
        ["`import`, with NumPy's", *imports],
    ]
    publish(page, "python", table(rows))


if __name__ == "__main__":
    main()
