#!/usr/bin/env python3
"""Causal attention over a float16 cache, with SmolLM2-135M's heads, beside llama.cpp's."""

import argparse
import ctypes
import importlib.util
import itertools
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser

from report import publish, table

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("WHERRY_BUILD", ROOT / "build"))
HEADS, SHARED, WIDTH = 9, 3, 64
LENGTHS, THREADS = (128, 512, 2048), (1, 2)
#: A next token reads every layer's cache, which is then too large to stay near the core.
LAYERS = {"prompt": 1, "next token": 30}
#: The tokens of a prompt that each engine takes at once.
CHUNK, LLAMA_CHUNK = 256, 512

Array = np.ndarray[Any, Any]
Run = Callable[[], Array]


def model_of(layers: int) -> onnx.ModelProto:
    new, old = f"float[1,n,{SHARED * WIDTH}]", f"float16[1,{SHARED},past,{WIDTH}]"
    inputs = "".join(f", {old} old_k{at}, {old} old_v{at}" for at in range(layers))
    outputs = "".join(
        f", float16[1,h,all,d] new_k{at}, float16[1,h,all,d] new_v{at}" for at in range(layers)
    )
    outputs += "".join(f", float[1,n,w] y{at}" for at in sorted({0, layers - 1}))
    # Each layer's result is the next one's queries.
    nodes = "\n".join(
        f"y{at}, new_k{at}, new_v{at} = com.microsoft.GroupQueryAttention<num_heads={HEADS}, "
        f"kv_num_heads={SHARED}>({f'y{at - 1}' if at else 'q'}, k, v, "
        f"old_k{at}, old_v{at}, last, total)"
        for at in range(layers)
    )
    return onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
        g (float[1,n,{HEADS * WIDTH}] q, {new} k, {new} v {inputs}) => ({outputs[1:]})
            <int32[1] one = {{1}}> {{
          count = Shape<start=1, end=2>(q) held = Shape<start=2, end=3>(old_k0)
          both = Add(count, held) total = Cast<to=6>(both) last = Sub(total, one)
          {nodes}
        }}""")


def ours(module: Any, q: Array, k: Array, v: Array, first: int, threads: int) -> Run:
    """Answers the queries from `first` on. It also writes their keys and values to the cache."""
    instance = module.instance(threads=threads)
    held = {
        name: np.float16(x[None, :first].swapaxes(1, 2)) for name, x in {"k": k, "v": v}.items()
    }
    instance.restore_state({state.name: held[state.name[4]] for state in module.states})
    chunks = [
        [x[at : at + CHUNK].reshape(1, -1, x[0].size) for x in (q, k, v)]
        for at in range(first, len(q), CHUNK)
    ]

    def run() -> Array:
        instance.rewind(first)
        last: Array = [instance.run(*chunk)["y0"] for chunk in chunks][-1][0, -1]
        return last

    return run


class Ggml:
    """The library of llama-cpp-python, which must have been built for this CPU."""

    class Memory(ctypes.Structure):
        _fields_ = (("size", ctypes.c_size_t), ("at", ctypes.c_void_p), ("none", ctypes.c_bool))

    def __init__(self) -> None:
        package = importlib.util.find_spec("llama_cpp")
        if not package or not package.origin:
            sys.exit("needs llama-cpp-python; see scripts/setup.sh")
        folder = os.environ.get("LLAMA_CPP_LIB_PATH", Path(package.origin).parent / "lib")
        self.library = ctypes.CDLL(f"{folder}/libggml-cpu.so")
        self.backend, self.context = self.call("backend_cpu_init"), 0

    def call(self, name: str, *arguments: Any) -> int:
        function = getattr(self.library, f"ggml_{name}")
        function.restype = ctypes.c_void_p
        kinds = {int: ctypes.c_int64, float: ctypes.c_float}
        return function(*(kinds.get(type(x), lambda x: x)(x) for x in arguments)) or 0

    def op(self, name: str, *arguments: Any) -> int:
        return self.call(name, self.context, *arguments)

    def tensor(self, x: Array) -> int:
        made = self.op("new_tensor_3d", int(x.dtype == np.float16), *x.shape[::-1])
        ctypes.memmove(self.call("get_data", made), x.tobytes(), x.nbytes)
        return made

    def by_head(self, x: Array) -> int:
        return self.op("permute", self.tensor(x), 0, 2, 1, 3)

    def attention(
        self, q: Array, k: Array, v: Array, first: int, threads: int, layers: int, *, flash: bool
    ) -> Run:
        """As llama.cpp builds it, but with the cache already written."""
        self.context = self.call("init", self.Memory(1 << 30, None, 0))
        graph, result = self.op("new_graph"), 0
        for at, _ in itertools.product(range(first, len(q), LLAMA_CHUNK), range(layers)):
            end = min(at + LLAMA_CHUNK, len(q))
            mask = np.where(np.arange(end) <= np.arange(at, end)[None, :, None], 0, -np.inf)
            queries, keys = self.by_head(q[at:end]), self.by_head(k[:end].astype(np.float16))
            values, scale = v[:end].astype(np.float16), WIDTH**-0.5
            if flash:
                rest = self.by_head(values), self.tensor(mask.astype(np.float16)), scale, 0.0, 0.0
                result = self.op("flash_attn_ext", queries, keys, *rest)
            else:
                scores = self.op("mul_mat", keys, queries), self.tensor(mask.astype(np.float32))
                weights = self.op("soft_max_ext", *scores, scale, 0.0)
                mixed = self.op("mul_mat", self.tensor(values.transpose(1, 2, 0)), weights)
                result = self.op("cont", self.op("permute", mixed, 0, 2, 1, 3))
            self.call("build_forward_expand", graph, result)
        row = ctypes.c_float * (HEADS * WIDTH)
        last = self.call("get_data", result) + self.call("nbytes", result) - ctypes.sizeof(row)

        def run() -> Array:
            self.call("backend_cpu_set_n_threads", self.backend, threads)
            self.call("backend_graph_compute", self.backend, graph)
            return np.array(row.from_address(last))

        return run


def least_times(runs: list[Run]) -> list[float]:
    """They take turns for a second. Each runs three times in a row, which wakes its threads."""
    least, end = [np.inf] * len(runs), time.perf_counter() + 1
    while time.perf_counter() < end:
        for at, run in enumerate(runs):
            for _ in range(3):
                start = time.perf_counter()
                run()
                least[at] = min(least[at], time.perf_counter() - start)
            time.sleep(0.02)
    return least


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", type=Path, metavar="PAGE", help="put the table in this page")
    page = parser.parse_args().write
    sys.path.insert(0, str(BUILD / "python"))
    import wherry

    ggml, random = Ggml(), np.random.default_rng(0)
    rows = [["work", "tokens", "threads", "Wherry µs", "flash µs", "not flash µs", "speed-up"]]
    for work, layers in LAYERS.items():
        module = wherry.compile(model_of(layers), state={"new_*": "old_*"})
        for length, threads in itertools.product(LENGTHS, THREADS):
            q, k, v = (
                random.standard_normal((length, heads, WIDTH), np.float32)
                for heads in (HEADS, SHARED, SHARED)
            )
            case = q, k, v, 0 if work == "prompt" else length - 1, threads
            runs, contexts = [ours(module, *case)], []
            for flash in True, False:
                runs.append(ggml.attention(*case, layers, flash=flash))
                contexts.append(ggml.context)
                np.testing.assert_allclose(runs[0](), runs[-1](), atol=0.01)
            own, *peers = (seconds / layers * 1e6 for seconds in least_times(runs))
            times = [f"{each:,.0f}" for each in (own, *peers)]
            rows.append([work, f"{length:,}", str(threads), *times, f"{min(peers) / own:.2f}"])
            for context in contexts:
                ggml.call("free", context)
    publish(page, "attention", table(rows))


if __name__ == "__main__":
    main()
