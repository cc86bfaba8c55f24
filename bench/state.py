#!/usr/bin/env python3
"""What a step that writes one row of a cache costs, when the cache is short and when it is long."""

import argparse
import itertools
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
DEVICES = {"CPU": "host", "Vulkan": "vulkan", "OpenCL": "opencl"}

# Eight heads of 64, so the rows are not the first axis. A step reads only the newest row, or else
# it would do more work on a longer cache.
MODEL = """<ir_version: 10, opset_import: ["" : 24, "com.microsoft" : 1]>
step (float[1,512] x, float[1,8,{rows},64] cache {inputs})
    => (float[a,b,c] y, float[1,8,all,64] next {outputs})
  <int64[4] heads = {{1,8,1,64}}, int64[3] flat = {{1,1,512}}, int64 last = {{-1}},
   int64 two = {{2}}, int64[1] end = {{{end}}}, int32[1] one = {{1}}> {{
  active = Tanh(x)
  row = Reshape(active, heads)
  {body}
}}"""
READ = "y = Gather<axis=2>(next, last)"
TUPLES = ",".join(f"0,{head},-1" for head in range(8))
ATTEND = """q = Reshape(active, flat) sizes = Shape(cache) held = Gather(sizes, two)
  past = Cast<to=6>(held) {lengths}
  y, next, next_values = com.microsoft.GroupQueryAttention<num_heads=8, kv_num_heads=8,
      local_window_size=1>(q, q, q, cache, values, before, total)"""
#: Whether each kind of cache grows, and how a step writes it.
KINDS = {
    "`Concat`": (True, f"next = Concat<axis=2>(cache, row) {READ}"),
    "`ScatterElements`": (
        False,
        f"at = Expand(end, heads) next = ScatterElements<axis=2>(cache, at, row) {READ}",
    ),
    "`ScatterND`": (
        False,
        f"at = Constant<value = int64[1,8,1,3] {{{TUPLES}}}>() "
        f"next = ScatterND(cache, at, row) {READ}",
    ),
    "`TensorScatter`": (False, f"next = TensorScatter(cache, row, end) {READ}"),
    "`GroupQueryAttention`, growing": (
        True,
        ATTEND.format(lengths="total = Add(past, one) before = Sub(total, one)"),
    ),
    "`GroupQueryAttention`, fixed": (
        False,
        ATTEND.format(lengths="total = Identity(past) before = Sub(total, one)"),
    ),
}


def model_of(grows: bool, body: str, length: int) -> onnx.ModelProto:
    rows, attends = "rows" if grows else length, "values" in body
    text = MODEL.format(
        rows=rows,
        end=length - 1,
        body=body,
        inputs=f", float[1,8,{rows},64] values" * attends,
        outputs=", float[1,8,all,64] next_values" * attends,
    )
    return onnx.parser.parse_model(text)


def from_python(modules: list[Any], grows: bool) -> list[float]:
    """The least microseconds at each length. The two take turns."""
    x = np.linspace(-1, 1, 512, dtype=np.float32).reshape(1, 512)
    instances = {
        length: module.instance(threads=1) for length, module in zip(LENGTHS, modules, strict=True)
    }
    least = dict.fromkeys(LENGTHS, np.inf)
    for length, instance in instances.items():
        cache = np.zeros((1, 8, length, 64), np.float32)
        instance.restore_state({state.name: cache for state in modules[0].states})
        np.testing.assert_allclose(instance.run(x)["y"].ravel(), np.tanh(x).ravel(), atol=1e-5)
    for _ in range(ROUNDS):
        for length, instance in instances.items():
            if grows:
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

    rows = [["cache", "device", "from C", "ratio", "from Python", "ratio"]]
    with tempfile.TemporaryDirectory() as folder:
        program, paths = Path(folder, "step"), [Path(folder, f"{n}.so") for n in LENGTHS]
        sources = [ROOT / "bench/state_step.c", BUILD / "lib/libwherry_runtime.a"]
        subprocess.check_call(["cc", "-O2", f"-I{ROOT}/runtime/include", *sources, "-o", program])
        for (kind, (grows, body)), (device, target) in itertools.product(
            KINDS.items(), DEVICES.items()
        ):
            ties = {"next": "cache"} | ({"next_values": "values"} if "values" in body else {})
            models = [model_of(grows, body, length) for length in LENGTHS]
            modules = [wherry.compile(model, target=target, state=ties) for model in models]
            for module, path in zip(modules, paths, strict=True):
                module.save(path)
            lengths = [str(length * grows) for length in LENGTHS]
            rows.append([kind, device])
            from_c = subprocess.check_output([program, *paths, *lengths]).split()
            for times in from_c, from_python(modules, grows):
                short, long = map(float, times)
                rows[-1] += [f"{short:.2f}", f"{long / short:.2f}"]
    publish(page, "state", table(rows))


if __name__ == "__main__":
    main()
