#!/usr/bin/env python3
"""What a step that adds one row to a cache costs, when the cache is short and when it is long."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser

from report import publish, table

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("WHERRY_BUILD", ROOT / "build"))
LENGTHS, ROUNDS, STEPS = (100, 4000), 200, 4

# Eight heads of 64, so the rows are not the first axis. The step reads only the newest row, or else
# it would do more work as the cache grows.
MODEL = """<ir_version: 8, opset_import: ["" : 17]>
step (float[1,512] x, float[1,8,past,64] cache) => (float[1,8,64] y, float[1,8,all,64] longer)
  <int64[4] heads = {1,8,1,64}, int64 last = {-1}> {
  active = Tanh(x)
  row = Reshape(active, heads)
  longer = Concat<axis=2>(cache, row)
  y = Gather<axis=2>(longer, last)
}"""


def from_python(module: Any) -> list[float]:
    """The least microseconds at each length. The two take turns."""
    x = np.linspace(-1, 1, 512, dtype=np.float32).reshape(1, 512)
    instances = {length: module.instance(threads=1) for length in LENGTHS}
    least = dict.fromkeys(LENGTHS, np.inf)
    for length, instance in instances.items():
        instance.restore_state({"cache": np.zeros((1, 8, length, 64), np.float32)})
        np.testing.assert_allclose(instance.run(x)["y"].ravel(), np.tanh(x).ravel(), atol=1e-5)
    for _ in range(ROUNDS):
        for length, instance in instances.items():
            instance.rewind(length)
            start = time.perf_counter()
            for _ in range(STEPS):
                instance.run(x)
            least[length] = min(least[length], (time.perf_counter() - start) / STEPS * 1e6)
    return list(least.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", type=Path, metavar="PAGE", help="put the table in this page")
    page = parser.parse_args().write
    sys.path.insert(0, str(BUILD / "python"))
    import wherry

    rows = [["device", "from", *(f"µs at {length:,} rows" for length in LENGTHS), "ratio"]]
    with tempfile.TemporaryDirectory() as folder:
        program, path = Path(folder, "step"), Path(folder, "step.so")
        sources = [ROOT / "bench/state_step.c", BUILD / "lib/libwherry_runtime.a"]
        subprocess.check_call(["cc", "-O2", f"-I{ROOT}/runtime/include", *sources, "-o", program])
        for device, target in ("CPU", "host"), ("Vulkan", "vulkan"), ("OpenCL", "opencl"):
            model = onnx.parser.parse_model(MODEL)
            module = wherry.compile(model, target=target, state={"longer": "cache"})
            module.save(path)
            from_c = subprocess.check_output([program, path, *map(str, LENGTHS)]).split()
            for caller, times in ("C", from_c), ("Python", from_python(module)):
                short, long = map(float, times)
                rows.append([device, caller, f"{short:.2f}", f"{long:.2f}", f"{long / short:.2f}"])
    publish(page, "state", table(rows))


if __name__ == "__main__":
    main()
